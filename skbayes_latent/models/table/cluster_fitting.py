"""Draw clusters' effects: those of the fitted table, and those of new clusters in a batch."""

from typing import NamedTuple

import numpy as np

from skbayes_latent._typing import Booleans, Floats, Integers
from skbayes_latent.models.columns.encoding import Encoding
from skbayes_latent.models.gaussian.batches import Batch
from skbayes_latent.models.gaussian.effects import Clustering
from skbayes_latent.models.gaussian.one_gaussian import new_gaussian
from skbayes_latent.models.sampling.driver import Plan, Result, Sampling, sample
from skbayes_latent.models.simd.lanes import WIDTH
from skbayes_latent.models.table.censoring import Censoring
from skbayes_latent.models.table.cluster_effects import choose_effects, residual_squares
from skbayes_latent.models.table.cluster_move import (
    HINGE_VARIANCE,
    VARIANCE,
    ClusterMove,
    ClusterRows,
)
from skbayes_latent.models.table.clusters import Clusters, Grouping, Traits, cluster_values

THIN = 3
STORED_NUMBERS, MOST_PACKS = 2_000_000, 5
"""The draws of the effects fill this many packs of eight, within 8 MB of float32 if they can."""
MOST_PREDICTORS = 16
"""The dimensions of traits that a grouping's Gaussian holds: those that say most of its means."""
FIRST_ROWS, FIRST_CLUSTERS = 5000, 500
"""A long table is warmed up on whole clusters, of which there are at least so many."""
N_NEW_SWEEPS = 12
"""For new clusters in several groupings. In one, a single draw is exact."""


class Clustered(NamedTuple):
    """A table's rows, and what its data choose for their multilevel model."""

    clusters: Clusters
    """It has no draws yet."""
    values: Floats
    groups: Integers
    rows: ClusterRows
    traits: list[Floats]

    @classmethod
    def of(
        cls,
        encoding: Encoding,
        batch: Batch,
        censoring: Censoring,
        table: Floats,
        groups: Integers,
        traits: list[Traits],
        are_constant: Booleans,
    ) -> Clustered:
        """`table` and `groups` hold all rows, and `are_constant` is as `share_traits` gives it."""
        values, groups, owners = table[batch.places], groups[batch.places], encoding.owners
        is_trait = are_constant.any(axis=0)[owners]
        is_number = np.isin(np.arange(table.shape[1]), encoding.numeric)
        effects = choose_effects(
            values, batch.rows, np.where(is_trait, -1, owners), is_number, groups
        )
        varying = np.flatnonzero(~is_trait & ~np.isin(owners, effects.columns))
        basis = effects.basis(values)
        trends, none = np.zeros((basis.shape[1], len(varying))), np.zeros(0)
        for place, cells in enumerate(batch.rows.T[varying] if len(effects.columns) else ()):
            own = basis[~np.isnan(cells)]  # The ridge is for visits that never show a column.
            trends[:, place] = np.linalg.solve(
                own.T @ own + np.eye(len(trends)), cells[~np.isnan(cells)] @ own
            )
        groupings = []
        for own, shown, is_constant in zip(groups.T, traits, are_constant, strict=True):
            clustering = Clustering(own.copy(), len(shown.values))
            predictors = _predictors(
                batch.rows, np.flatnonzero(is_constant[owners]), effects.shifted, clustering
            )
            blank = np.zeros((0, clustering.n_groups, 0))
            groupings.append(Grouping(blank, shown, predictors, none, none))
        clusters = Clusters(groupings, effects, varying, trends, none, none, none)
        rows, by_cluster = _cluster_rows(clusters, batch.rows, basis, groups, clusters.counts)
        own = np.flatnonzero(np.isin(censoring.dimensions, varying))
        censored = np.searchsorted(varying, censoring.dimensions[own])
        bounds = censoring.bounds[batch.places][:, own] - (basis @ trends[:, censored])[..., None]
        rows.cells[:, censored] = np.where(
            np.isfinite(bounds).any(axis=2), 0.0, rows.cells[:, censored]
        )
        rows = rows._replace(censored=censored, bounds=np.ascontiguousarray(bounds))
        return cls(clusters, values, groups, rows, by_cluster)

    def better_straight(self, encoding: Encoding) -> Integers:
        """Return the transformed columns whose rows lie closer to their clusters' lines without it.

        The encoding knew no clusters, and may have taken their spread for a long tail.
        """
        scales, effects, found = encoding.scales, self.clusters.effects, []
        finest = self.clusters.counts.argmax()
        numbers = self.values[:, encoding.numeric].astype(float)
        latent, slopes = scales.forward(numbers, scales.every), scales.log_slope(numbers)
        for column in np.flatnonzero(scales.is_transformed):
            own = effects.functions[effects.dimensions == encoding.levels.n_dimensions + column]
            if len(own):
                clustering = Clustering(self.groups[:, finest].copy(), self.clusters.counts[finest])
                pair = np.c_[numbers[:, column] / scales.units[column], latent[:, column]]
                squares, is_left = residual_squares(
                    self.rows.basis[:, own[:2].max()], pair, clustering
                )
                logs = slopes[is_left, column] + np.log(scales.units[column])
                if is_left.any() and squares[0] * np.exp(2 * logs.mean()) < squares[1]:
                    found.append(encoding.numeric[column])
        return np.array(found, dtype=np.intp)

    def fit(self, rng: np.random.Generator, most_packs: int) -> tuple[Clusters, Floats, bool]:
        """Return the clusters, a draw of each row's level, and whether the walkers had settled."""
        clusters, counts, rows = self.clusters, self.clusters.counts, self.rows
        n_packs = STORED_NUMBERS // max(1, WIDTH * int(counts.sum()) * len(rows.dimensions))
        gaussians, settled = None, True
        if (share := max(FIRST_ROWS / len(rows.cells), FIRST_CLUSTERS / counts.max())) < 0.5:
            chosen = (rng.random(counts.max()) < share)[self.groups[:, counts.argmax()]]
            first = _run(ClusterMove(*_some(rows, self.traits, chosen)), 1, rng).models[0]
            gaussians, settled = first.gaussians, first.settled
        result = _run(
            ClusterMove(rows, self.traits, gaussians), np.clip(n_packs, 1, most_packs), rng
        )
        draws = {name: np.concatenate(each.swapaxes(0, 1)) for name, each in result.draws.items()}
        effects = np.split(draws["effects"], counts.cumsum()[:-1], axis=1)
        shifted = np.searchsorted(clusters.varying, clusters.effects.shifted)
        clusters = clusters._replace(
            groupings=[
                each._replace(
                    effects=own, mean=draws[f"mean {k}"], precision=draws[f"precision {k}"]
                )
                for k, (each, own) in enumerate(zip(clusters.groupings, effects, strict=True), 1)
            ],
            mean=draws["mean 0"],
            precision=draws["precision 0"],
            scaling=np.insert(clusters.trends[:, shifted], 0, 1.0, axis=0),
        )
        levels = clusters.levels(
            self.values, self.groups, rng.integers(clusters.n_draws, size=(1, len(self.groups)))
        )[0]
        clusters.scaling[0] = levels.std(axis=0) + 1e-9
        clusters.scaling[1] -= levels.mean(axis=0)
        levels = (levels - levels.mean(axis=0)) / clusters.scaling[0]
        return clusters, levels, settled and result.models[0].settled


def _run(move: ClusterMove, n_packs: int, rng: np.random.Generator) -> Result:
    plan = Plan(WIDTH, 1, int(n_packs), thin=THIN if n_packs > 1 else 1)
    return sample(move, plan, Sampling(None).reseeded(rng))


def _predictors(
    rows: Floats, dimensions: Integers, shifted: Integers, clustering: Clustering
) -> Integers:
    if len(dimensions) <= MOST_PREDICTORS:
        return dimensions
    means = clustering.sums(np.nan_to_num(rows).T) / np.maximum(clustering.sizes, 1)
    strengths = np.linalg.norm(means[dimensions] @ means[shifted].T, axis=1)
    return np.sort(dimensions[np.argsort(-strengths)[:MOST_PREDICTORS]])


def _cluster_rows(
    clusters: Clusters, encoded: Floats, basis: Floats, groups: Integers, counts: Integers
) -> tuple[ClusterRows, list[Floats]]:
    """Return what a `ClusterMove` takes, with no cell censored."""
    effects, none = clusters.effects, np.zeros(0, dtype=np.intp)
    rows = ClusterRows(
        np.subtract(encoded[:, clusters.varying], basis @ clusters.trends, order="C"),
        np.ascontiguousarray(basis),
        np.add(groups, counts.cumsum() - counts, order="C"),
        np.searchsorted(clusters.varying, effects.dimensions),
        effects.functions,
        np.where(np.r_[False, effects.lows == 0][effects.functions], HINGE_VARIANCE, VARIANCE),
        none,
        np.zeros((len(basis), 0, 2)),
    )
    return rows, [
        cluster_values(encoded[:, each.predictors], own, count)
        for each, own, count in zip(clusters.groupings, groups.T, counts, strict=True)
    ]


def _some(
    rows: ClusterRows, traits: list[Floats], chosen: Booleans
) -> tuple[ClusterRows, list[Floats]]:
    """Return these rows, and only their clusters."""
    kept, groups = np.unique(rows.groups[chosen], return_inverse=True)
    starts = np.cumsum([0, *map(len, traits)])
    fields = {name: getattr(rows, name)[chosen] for name in ("cells", "basis", "bounds")}
    return rows._replace(groups=groups, **fields), [
        each[kept[(start <= kept) & (kept < start + len(each))] - start]
        for each, start in zip(traits, starts, strict=False)
    ]


def with_new_clusters(
    clusters: Clusters, encoding: Encoding, values: Floats, groups: Integers, seed: int | None
) -> tuple[Clusters, Integers]:
    """Learn new clusters' effects from their rows, and renumber them. With no `seed`, take means.

    A row that shares none of its clusters is left to the table model, which takes its level for
    a gap.
    """
    is_new = groups >= clusters.counts
    if not (is_new.any() and len(clusters.varying)):
        return clusters, groups
    uniques = [np.unique(each, return_inverse=True, return_counts=True) for each in groups.T]
    is_alone = np.transpose([sizes[codes] == 1 for _, codes, sizes in uniques])
    needs = is_new.any(axis=1) & ~(is_new & is_alone).all(axis=1)
    if not needs.any():
        return clusters, groups
    values, groups = values[needs], groups.copy()
    labels, local = zip(
        *(np.unique(each, return_inverse=True) for each in groups[needs].T), strict=True
    )
    are_new = [each >= count for each, count in zip(labels, clusters.counts, strict=True)]
    counts = np.array([len(each) for each in labels])
    encoded = encoding.encode(values, "filling").rows
    rows, traits = _cluster_rows(
        clusters, encoded, clusters.effects.basis(values), np.transpose(local), counts
    )
    stored = [
        each.effects[:, np.minimum(own, each.effects.shape[1] - 1)] * ~new[:, None]
        for each, own, new in zip(clusters.groupings, labels, are_new, strict=True)
    ]
    move = ClusterMove(rows, traits, is_new=np.concatenate(are_new))
    drawn = np.split(
        _draw_new(move, clusters, np.hstack(stored), seed), counts.cumsum()[:-1], axis=1
    )
    groupings = []
    for k, (each, new) in enumerate(zip(clusters.groupings, are_new, strict=True)):
        count, n_new = each.effects.shape[1], new.sum()
        groups[is_new[:, k], k] += n_new
        own = groups[needs, k]
        groups[needs, k] = np.where(new[local[k]], count + new.cumsum()[local[k]] - 1, own)
        groupings.append(each._replace(effects=np.hstack([each.effects, drawn[k][:, new]])))
    return clusters._replace(groupings=groupings), groups


def _draw_new(move: ClusterMove, clusters: Clusters, effects: Floats, seed: int | None) -> Floats:
    """Draw the new clusters' `effects` in place, under each stored draw of the Gaussians."""
    rng = np.random.default_rng(seed or 0)
    stored: list[Clusters | Grouping] = [clusters, *clusters.groupings]
    for start in range(0, len(effects), WIDTH):
        own = slice(start, start + WIDTH)
        move.first = [new_gaussian(each.mean.shape[1]) for each in stored]
        for gaussian, each in zip(move.first, stored, strict=True):
            gaussian.mean[:], gaussian.precision[:] = each.mean[own].T, each.precision[own].T
        positions = move.start(WIDTH, rng)
        move.layout.split(positions).effects[:] = effects[own]
        for _ in range(N_NEW_SWEEPS if len(stored) > 2 else 1):
            move.draw_effects(move.layout.lanes(positions), None if seed is None else rng)
        effects[own] = move.layout.split(positions).effects
    return effects
