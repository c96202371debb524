"""What compiling leaves in memory is dropped before Python exits."""


def test_an_exit_finds_fewer_objects_and_a_later_handler_can_still_compile(run_script):
    source = """
    import atexit, gc

    def f(x):
        return np.sqrt(x - x.min(axis=0)).sum(axis=1)

    def last():
        print(len(gc.get_objects()) < before - 1000)
        print(np.allclose(kernel(f, cache=False, strict=True)(x.T), f(x.T)))

    atexit.register(last)
    kernel(f, cache=False)(x := np.arange(600.0).reshape(30, 20))
    gc.collect()
    before = len(gc.get_objects())
    """
    assert run_script(source) == ["True", "True"]
