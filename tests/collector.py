"""Keeps the garbage collector from walking the whole session in the middle of a test, which takes seconds."""

import gc

import pytest


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    gc.disable()  # imports make many objects and little garbage
    try:
        return (yield)
    finally:
        gc.set_threshold(25_000)
        gc.enable()


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup():
    gc.collect()
    gc.freeze()
