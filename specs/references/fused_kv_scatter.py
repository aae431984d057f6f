"""Where each token belongs in a KV cache, paged or not."""

import numpy as np


def deal_places(paged, tokens, pages, page, run, strays, rng):
    """Distinct slots, or a position for each sequence."""
    end = pages * page if paged else page
    places = rng.permutation(end)[:tokens] if paged else rng.integers(0, page - run + 1, pages)
    if strays:
        places[places >= end - run] = -1  # frees the very last row for the token below
        places[:6] = [-1, -(2**31), end, 2**31 - 1, end - 1, -2]
    return places


def scatter(k, v, slots, paged, pages, page, run, sample):
    places = np.asarray(slots, dtype=np.int64)
    if paged:
        which, row = np.divmod(places, page)
        kept = (places >= 0) & (which < pages)
    else:
        which, step = np.divmod(np.arange(pages * run), run)
        row = places[which] + step
        kept = (places[which] >= 0) & (row < page)
    rows = (which[kept], slice(None), row[kept])
    return {"k_cache": sample.updated(rows, k[kept]), "v_cache": sample.updated(rows, v[kept])}
