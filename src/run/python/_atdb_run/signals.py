"""Telling a fault of ours from an exception that the job's signal handler raised within our code."""

from __future__ import annotations


def is_from_signal_handler(error: BaseException) -> bool:
    """Python passes a handler the frame that it has interrupted, which is also its caller."""
    entry = error.__traceback__
    while entry:
        frame, entry = entry.tb_frame, entry.tb_next
        for value in list(frame.f_locals.values()):
            arguments = value if type(value) is tuple else (value,)
            if frame.f_back and any(each is frame.f_back for each in arguments):
                return True
    return False
