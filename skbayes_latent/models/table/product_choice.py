"""Which `products` a walker gets: those with evidence under the pilot, and others by chance."""

import numpy as np

from skbayes_latent._typing import Booleans, Floats, Integers
from skbayes_latent.models.columns.levels import FEW_LEVELS
from skbayes_latent.models.gaussian.batches import FIRST_ROWS, Batch
from skbayes_latent.models.gaussian.pilot import Pilot
from skbayes_latent.models.simd.lanes import WIDTH
from skbayes_latent.models.table.move import Encoded
from skbayes_latent.models.table.products import Products, product_terms

MOST_RESPONSES, MOST_FACTORS = 3, 11
ROWS_PER_PRODUCT = 4
"""Of the rows that show a pair of columns."""
MOST_DIMENSIONS = 100
"""There are p^3 products to score."""
PRIOR_WIDTH = 60.0
"""The squares of the Cauchy scales of one kind of product add up to this, in the noise's variance
over the rows. The kinds are two numbers, a number and a level, and two levels."""
LEVEL_WEIGHT = 0.5
"""The evidence for a level as a response counts for this share, since its noise is not normal."""


def count_factors(batch: Batch) -> int:
    """Return how many factors a table gets; none if it is too short or too wide."""
    size, n_paired = batch.rows.shape[1], batch.n_paired
    count = min(MOST_FACTORS, size, int(np.sqrt(2 * n_paired / ROWS_PER_PRODUCT)))
    return count if count >= 3 and size <= MOST_DIMENSIONS and n_paired > 2 * size else 0


def find_evidence(pilot: Pilot, table: Encoded, *, is_mixture: bool) -> Floats:
    """Return each product's log evidence, shaped (r, i, j); minus infinity if it cannot be a term.

    This is the score test of a pair of columns, against the residual of r on all other dimensions.
    """
    encoding, size = table.encoding, len(pilot.mean)
    scores, noise = np.zeros((size, size, size)), np.zeros(pilot.batch.rows.shape).T
    for walker in range(WIDTH):
        centred = (pilot.completed(walker) - pilot.mean).astype(np.float32)
        residuals = pilot.precision.astype(np.float32) @ centred.T
        scores += np.array([(centred.T * each) @ centred for each in residuals]) / WIDTH
        noise += residuals / WIDTH
    # Only what the completions share makes their average score vary.
    shared = np.nan_to_num(pilot.batch.rows - pilot.mean) ** 2
    squares = scores**2 / (np.mean(noise**2, axis=1)[:, None, None] * (shared.T @ shared + 1))
    owners, n_embedded = _owners(table), encoding.levels.n_dimensions
    same, is_level = 1.0 * (owners[:, None] == owners), np.arange(size) < n_embedded
    evidence = same @ (squares / 2 - 1) @ same * np.where(is_level, LEVEL_WEIGHT, 1)[:, None, None]

    # Products within a column of few values would differ from its lines only in the drawn gaps.
    is_coarse, is_factor = _is_coarse(table), same.sum(axis=1) < FEW_LEVELS
    is_factor[table.censoring.dimensions] = False
    is_response = is_factor.copy()
    is_response[table.first :] &= ~(is_mixture & is_coarse[table.first :])  # Components pin them.
    others = (same == 0) & is_factor
    pairs = np.triu((same == 0) | np.diag(~is_coarse))
    is_term = is_response[:, None, None] & others[:, None] & others[..., None] & pairs

    # A priori each kind of pair is as likely, and a term matters as often as it meets a gap.
    kinds, gaps = is_coarse + 1 * is_coarse[:, None], np.isnan(pilot.batch.rows).mean(axis=0)
    n_alike = np.bincount(kinds[pairs], minlength=3).clip(1)[kinds]
    odds = (gaps + gaps[:, None] + gaps[:, None, None]) / n_alike
    # Heredity: an interaction is likelier where both of its factors have main effects.
    roots = np.sqrt(np.diagonal(pilot.precision))
    ties = same @ (pilot.precision / roots / roots[:, None]) ** 2 @ same + 1 / len(pilot.batch)
    odds *= ties[:, None] * ties[..., None]
    return np.where(is_term, evidence + np.log(odds + 1e-300), -np.inf)


def pick_products(
    evidence: Floats, rows: Floats, table: Encoded, n_factors: int, rng: np.random.Generator
) -> Products:
    """Take responses and factors in the order of their products' evidence, with chance."""
    evidence, owners = evidence + rng.gumbel(size=evidence.shape), _owners(table)
    responses = np.argsort(-evidence.max(axis=(1, 2)))[:MOST_RESPONSES]
    # A dimension is a factor of the responses that come before its column's first.
    is_later = ~np.logical_or.accumulate(owners[responses, None] == owners)
    evidence = np.where(is_later[:, None] & is_later[..., None], evidence[responses], -np.inf)
    best = np.maximum(evidence.max(axis=(0, 1)), evidence.max(axis=(0, 2)))
    factors = np.sort(np.argsort(-best)[:n_factors])

    i, j = np.tril_indices(n_factors + 1)
    terms = product_terms(rows[:: -(-len(rows) // FIRST_ROWS)], factors).astype(float)
    gram, own = terms @ terms.T / terms.shape[1], np.flatnonzero(j > 0)
    # The term of (1, factor i) is number i (i + 1) / 2.
    parts = np.c_[0 * own, i[own] * (i[own] + 1) // 2, j[own] * (j[own] + 1) // 2]
    among = gram[parts[..., None], parts[:, None]] + 1e-6 * np.eye(3)
    slopes = np.linalg.solve(among, gram[own[:, None], parts, None])[..., 0]
    basis = np.eye(len(terms))[own]
    np.subtract.at(basis, (np.arange(len(own))[:, None], parts), slopes)
    deviations = np.sqrt(np.maximum(np.vecdot(basis @ gram, basis), 0.25))[:, None]
    allowed = np.isfinite(evidence[:, factors[j[j > 0] - 1], factors[i[j > 0] - 1]])
    pairs = np.sort(owners[factors][np.c_[i, j][own] - 1], axis=1)
    families = np.unique(pairs @ [2 * len(owners) + owners.max(), 1], return_inverse=True)[1]
    kinds = _is_coarse(table)[factors][np.c_[i, j][own] - 1].sum(axis=1)
    widths = PRIOR_WIDTH / np.bincount(kinds, allowed[0]).clip(1)[kinds]
    basis *= np.sqrt(widths)[:, None] / deviations
    return Products(responses, factors, basis, families, allowed, np.zeros(allowed.shape))


def _is_coarse(table: Encoded) -> Booleans:
    """Say which dimensions are levels, or have point masses."""
    encoding, flags = table.encoding, np.zeros(table.batch.rows.shape[1], dtype=bool)
    flags[: encoding.n_dimensions] = np.r_[[True] * encoding.levels.n_dimensions, table.has_ties]
    return flags


def _owners(table: Encoded) -> Integers:
    """Return each dimension's column. A cluster's levels count as columns of their own."""
    owners = table.encoding.owners
    return np.r_[owners, -1 - np.arange(table.batch.rows.shape[1] - len(owners))]
