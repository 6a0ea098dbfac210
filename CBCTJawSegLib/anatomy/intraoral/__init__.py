"""Lays an intraoral scan on the crowns of a CBCT. docs/intraoral.md describes the method."""
