def made(saved):
    return saved * 2


def reference(x, listed, calls):
    out = x / 2
    out[:2] *= 4
    return {"out": out, "plain": x / 2, "listed": listed, "calls": calls + 2}


def peer(x):
    return lambda: x / 2
