"""The writers give BLAS one thread. OpenBLAS can hang on Windows if several threads each ask it for more."""

from concurrent.futures import ThreadPoolExecutor

from threadpoolctl import threadpool_info, threadpool_limits
from writing_samples import jaws, result_of

from CBCTJawSegLib import save_result


def test_blas_has_one_thread_while_a_pool_of_ours_works(tmp_path, monkeypatch):
    counts = set()
    start = ThreadPoolExecutor.map

    def counting(pool, *arguments):
        counts.update(
            library["num_threads"] for library in threadpool_info() if library["user_api"] == "blas"
        )
        return start(pool, *arguments)

    monkeypatch.setattr(ThreadPoolExecutor, "map", counting)
    scan, labels = jaws()
    with threadpool_limits(2):
        save_result(result_of(labels), tmp_path / "out", scan=scan)
    assert counts == {1}
