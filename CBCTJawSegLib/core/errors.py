"""The failures that a user can act on. Each message is one line that names the cause."""


class JawSegError(Exception):
    """The base class of every expected failure."""


class InputError(JawSegError, ValueError):
    """A file, image, landmark or parameter cannot be used as given."""


class AnatomyError(InputError):
    """The scan was read, but no plausible jaws were found in it. Placing landmarks may help."""


class Cancelled(JawSegError):
    """The caller asked to stop."""


class DoubtfulAtlas(InputError):
    """An atlas's labels differ grossly from what its scan shows. The message says where."""
