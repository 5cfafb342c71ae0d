import inspect

import pytest
from call import Call, VirtualLoop


@pytest.hookimpl(tryfirst=True)
def pytest_pyfunc_call(pyfuncitem):
    """Runs a coroutine on the virtual clock, in a `call` with a linked page."""
    test = pyfuncitem.obj
    if not inspect.iscoroutinefunction(test):
        return None
    arguments = {name: pyfuncitem.funcargs[name] for name in inspect.signature(test).parameters}

    async def run():
        await arguments["call"].begin()
        await test(**arguments)

    loop = VirtualLoop()
    loop.run_until_complete(run())
    loop.close()
    return True


@pytest.fixture
def call():
    return Call()
