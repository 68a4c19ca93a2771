"""Convergence checks after Vehtari et al. (2021), for all variables at once."""

from collections.abc import Mapping

import numpy as np
from scipy.special import ndtri

from fasthgf.checks import Array

MAX_R_HAT = 1.01
MIN_ESS_PER_CHAIN = 100


def r_hat_and_ess(draws: Array) -> tuple[Array, Array]:
    """The rank-normalised split R-hat and the bulk effective size of (variable, chain, draw)."""
    half = draws.shape[-1] // 2
    split = np.concatenate([draws[..., :half], draws[..., -half:]], axis=1)
    bulk = _normal_scores(split)
    folded = _normal_scores(np.abs(split - np.median(split, axis=(1, 2), keepdims=True)))
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.maximum(_r_hat(bulk), _r_hat(folded)), _ess(bulk)


def problems(variables: Mapping[str, Array], diverging: Array) -> list[str]:
    """A clause for each sign of trouble in these (chain, draw) arrays."""
    chains, draws = diverging.shape
    found = []
    if diverging.any():
        found.append(f"{diverging.sum()} of {diverging.size} draws diverged")
    if draws < 4:
        return [*found, "there are too few draws to check the chains"]
    names, values = list(variables), list(variables.values())
    size = max(1, 250_000 // diverging.size)
    parts = [r_hat_and_ess(np.stack(values[at : at + size])) for at in range(0, len(names), size)]
    r_hat, ess = np.concatenate(parts, axis=1)
    if not r_hat.max() <= MAX_R_HAT:
        found.append(
            f"R-hat is {r_hat.max():.3f} for {names[r_hat.argmax()]} "
            f"(it should be below {MAX_R_HAT})"
        )
    if not ess.min() >= MIN_ESS_PER_CHAIN * chains:
        found.append(
            f"the effective sample size is {ess.min():.0f} for {names[ess.argmin()]} "
            f"(it should be above {MIN_ESS_PER_CHAIN * chains})"
        )
    return found


def _normal_scores(draws: Array) -> Array:
    """Each variable's ranks as normal quantiles. Ties share their mean rank."""
    flat = draws.reshape(len(draws), -1)
    count, order = flat.shape[1], np.argsort(flat, axis=1)
    rises = np.diff(np.take_along_axis(flat, order, axis=1), prepend=-np.inf, append=np.inf) > 0
    places = np.arange(count)
    first = np.maximum.accumulate(np.where(rises[:, :-1], places, 0), axis=1)
    last = np.minimum.accumulate(np.where(rises[:, 1:], places, count)[:, ::-1], axis=1)[:, ::-1]
    quantiles = ndtri((np.arange(2 * count) / 2 + 5 / 8) / (count + 1 / 4))
    scores = np.empty(flat.shape)
    np.put_along_axis(scores, order, quantiles[first + last], axis=1)
    return scores.reshape(draws.shape)


def _variances(draws: Array) -> tuple[Array, Array]:
    """The variance within chains, and the estimate of the whole."""
    within, length = draws.var(axis=2, ddof=1).mean(axis=1), draws.shape[2]
    return within, within * (length - 1) / length + draws.mean(axis=2).var(axis=1, ddof=1)


def _r_hat(draws: Array) -> Array:
    within, whole = _variances(draws)
    return np.sqrt(whole / within)


def _ess(draws: Array) -> Array:
    length, count = draws.shape[2], draws[0].size
    spectrum = np.fft.rfft(draws - draws.mean(axis=2, keepdims=True), 2 * length)
    covariances = np.fft.irfft((np.abs(spectrum) ** 2).mean(axis=1))[:, :length] / length
    within, whole = _variances(draws)
    correlations = 1 - (within[:, None] - covariances) / whole[:, None]
    correlations[:, 0] = 1
    # Geyer's initial monotone sequence: sums of pairs, for as long as they stay positive.
    pairs = correlations[:, : length - 1 : 2] + correlations[:, 1::2]
    monotone = np.minimum.accumulate(np.maximum(pairs, 0), axis=1)
    end = np.minimum(2 * (monotone > 0).sum(axis=1), length - 1)
    time = 2 * monotone.sum(axis=1) - 1 + np.maximum(correlations[np.arange(len(end)), end], 0)
    return count / np.maximum(time, 1 / np.log10(count))
