import gc
import sys
import threading

from evaltui.core.values import private_copy


class Client:
    def __init__(self):
        self.lock, self.is_closed = threading.Lock(), False

    def __del__(self):
        self.is_closed = not self.is_closed


def test_a_client_that_cannot_be_copied_is_shared_with_no_error_from_its_finaliser(monkeypatch):
    errors, client = [], Client()
    gc.collect()
    monkeypatch.setattr(sys, "unraisablehook", errors.append)
    assert private_copy({"client": client})["client"] is client
    gc.collect()
    assert (errors, type(client), client.is_closed) == ([], Client, False)
