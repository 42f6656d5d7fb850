"""The one sampling driver: seeds, warm-up, stopping and progress around emcee."""

import copy
import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

import emcee
import numpy as np
from joblib import Parallel, delayed, effective_n_jobs
from tqdm import tqdm

from skbayes_latent._typing import Draws, Floats
from skbayes_latent.models.sampling.diagnostics import judge

UNSETTLED_R_HAT = 1.15
"""Past this the walkers were still on their way, so their draws count as more warm-up."""
MAX_STOCK_DIMENSION = 40
"""Stock moves need about as many steps per effective draw as the dimension squared."""


class Model(ABC):
    """What the driver needs to know of a model."""

    monitored: tuple[str, ...] = ()
    """Names in `record` whose ESS and R-hat decide when to stop."""

    @abstractmethod
    def start(self, n_walkers: int, rng: np.random.Generator) -> Floats:
        """Return starting positions, shaped (walker, dimension)."""

    @abstractmethod
    def record(self, positions: Floats) -> Draws:
        """Return what to keep of these positions, as arrays shaped (walker, ...).

        The driver copies them. A name may be left out at some steps, to thin it.
        """


class Density(Model):
    """A model given by its log-posterior, for emcee's stock moves."""

    @abstractmethod
    def log_prob(self, positions: Floats) -> Floats:
        """Return the log-posterior of each walker, up to a constant."""


class Sweep(Model, emcee.moves.Move):
    """A model that is its own emcee move, and updates every walker independently.

    Each ensemble runs a shallow copy, so `start` and `update` may set attributes.
    """

    rng: np.random.Generator
    warmup_left: int
    """Warm-up steps after this one; negative once draws are kept, when tuning must stop."""

    @abstractmethod
    def update(self, positions: Floats, rng: np.random.Generator) -> None:
        """Advance the positions, shaped (walker, dimension), in place."""

    def propose(self, model: Any, state: emcee.State) -> tuple[emcee.State, Any]:
        self.warmup_left -= 1
        self.update(state.coords, self.rng)
        return state, np.ones(len(state.coords), dtype=bool)


@dataclass(frozen=True)
class Plan:
    """How long to sample, per walker."""

    n_walkers: int
    n_warmup: int
    n_draws: int
    max_draws: int = 0
    """Run on past `n_draws`, up to here, until the monitored draws suffice."""
    thin: int = 1
    """Steps per kept draw."""
    ensemble_size: int | None = None
    """Walkers per emcee sampler, and so per job. It never depends on `n_jobs`; results would."""
    width: int = 1
    """The move needs a multiple of this many walkers. The spare ones are dropped."""


@dataclass(frozen=True)
class Result:
    draws: Draws
    shortfall: str | None
    """Why the draws do not suffice and what to do about it; None if they do."""
    n_steps: int
    """Taken by each walker, with warm-up, thinning and any draws that were dropped."""

    @property
    def converged(self) -> bool:
        return self.shortfall is None


def stock_plan(n_dimensions: int, n_walkers: int | None, n_draws: int | None) -> Plan:
    """Plan a run of emcee's stock moves, or refuse one that cannot work."""
    if n_dimensions > MAX_STOCK_DIMENSION:
        raise ValueError(
            f"This posterior has {n_dimensions} dimensions, and emcee's stock moves cannot sample "
            f"more than {MAX_STOCK_DIMENSION}. Use moves=None, the move made for this model."
        )
    fewest = max(2 * n_dimensions, 4)
    if n_walkers is not None and n_walkers < fewest:
        raise ValueError(
            f"emcee's stock moves need n_walkers >= {fewest} for {n_dimensions} dimensions; "
            f"got {n_walkers}."
        )
    return Plan(
        n_walkers=n_walkers or max(32, 4 * n_dimensions),
        n_warmup=200 + 100 * n_dimensions,
        n_draws=n_draws or 1000,
        max_draws=0 if n_draws else 16_000,
        thin=max(1, n_dimensions // 4),
    )


def sample(
    model: Sweep | Density,
    plan: Plan,
    *,
    seed: int | None,
    moves: Any = None,
    n_jobs: int | None = None,
    verbose: bool = False,
) -> Result:
    """Sample a `Sweep` with its own move, or a `Density` with the stock `moves`."""
    _refuse_biased(moves)
    size = plan.ensemble_size or plan.n_walkers
    sizes = [min(size, plan.n_walkers - first) for first in range(0, plan.n_walkers, size)]
    seeds = np.random.SeedSequence(seed).spawn(len(sizes))
    ensembles = [_Ensemble(model, moves, plan, *each) for each in zip(sizes, seeds, strict=True)]

    draws: Draws = {}
    kept, wanted, n_steps = 0, plan.n_draws, 0
    with tqdm(total=0, disable=not verbose, unit="step", desc="Sampling") as bar:
        while True:
            more = wanted - kept
            steps = more * plan.thin + (0 if kept else plan.n_warmup)
            bar.total += steps * len(ensembles)
            ensembles, batch = _advance_all(ensembles, more, steps, n_jobs, bar)
            draws = _join([draws, batch], axis=1) if kept else batch
            kept = wanted
            n_steps += steps
            verdict = judge(draws, model.monitored, coupled=isinstance(model, Density))
            if verdict.converged or verdict.ess == 0 or kept >= plan.max_draws:
                return Result(draws, verdict.advice(), n_steps)
            growth = float(np.clip(1.2 * verdict.wanted_ess / verdict.ess, 1.3, 2.0))
            wanted = min(math.ceil(kept * growth), plan.max_draws)
            if verdict.r_hat > UNSETTLED_R_HAT:
                kept = 0


class _Uncopied(np.ndarray):
    """emcee deep-copies its start, which would double the peak memory of a large fit."""

    def __deepcopy__(self, memo: Any) -> Any:
        return np.asarray(self)


class _Ensemble:
    """Walkers that share one emcee sampler, and can travel to a worker between stretches."""

    def __init__(
        self, model: Sweep | Density, moves: Any, plan: Plan, size: int, seed: Any
    ) -> None:
        self.model = copy.copy(model)
        self.moves = copy.deepcopy(moves)
        self.plan, self.size, self.seed = plan, size, seed
        self.state: emcee.State | None = None

    def _start(self) -> emcee.State:
        rng = np.random.default_rng(self.seed)
        n_walkers = -(-self.size // self.plan.width) * self.plan.width
        log_prob = None
        if isinstance(self.model, Sweep):
            self.model.rng = rng
            log_prob = np.zeros(n_walkers)  # A sweep accepts or rejects for itself.
        # The only form of seed that emcee takes; it ignores the others in silence.
        key = rng.integers(2**32, size=624, dtype=np.uint32)
        return emcee.State(
            self.model.start(n_walkers, rng), log_prob, random_state=("MT19937", key, 624, 0, 0.0)
        )

    def advance(self, n_draws: int, n_steps: int, bar: Any = None) -> tuple["_Ensemble", Draws]:
        """Take `n_steps`, and keep `n_draws` from the end of them."""
        model, state = self.model, self.state or self._start()
        shape = state.coords.shape
        # Unless its backend holds a random state, emcee copies NumPy's global one, and fails if
        # that is not a Mersenne Twister.
        backend = emcee.backends.Backend()
        backend.reset(*shape)
        backend.random_state = state.random_state
        if isinstance(model, Sweep):
            model.warmup_left = n_steps - n_draws * self.plan.thin
            sampler = emcee.EnsembleSampler(*shape, None, moves=model, backend=backend)
        else:
            sampler = emcee.EnsembleSampler(
                *shape, model.log_prob, moves=self.moves, vectorize=True, backend=backend
            )
        state.coords = np.require(state.coords, requirements="W").view(_Uncopied)
        steps = sampler.sample(
            state, iterations=n_steps, store=False, skip_initial_state_check=True
        )
        kept: dict[str, list[Any]] = {}
        for left, state in zip(range(n_steps - 1, -1, -1), steps, strict=True):
            if left < n_draws * self.plan.thin and left % self.plan.thin == 0:
                for name, values in model.record(state.coords).items():
                    kept.setdefault(name, []).append(values[: self.size].copy())
            if bar is not None:
                bar.update()
        # Positions hold every missing entry: free them unless the run may go on.
        self.state = state if self.plan.max_draws else None
        return self, {name: np.array(values).swapaxes(0, 1) for name, values in kept.items()}


def _advance_all(
    ensembles: list[_Ensemble], n_draws: int, n_steps: int, n_jobs: int | None, bar: Any
) -> tuple[list[_Ensemble], Draws]:
    if len(ensembles) == 1 or effective_n_jobs(n_jobs) == 1:
        results = [each.advance(n_draws, n_steps, bar) for each in ensembles]
    else:  # A progress bar cannot travel to a worker.
        jobs = (delayed(_Ensemble.advance)(each, n_draws, n_steps) for each in ensembles)
        results = Parallel(n_jobs, prefer="threads")(jobs)
        bar.update(n_steps * len(ensembles))
    return [ensemble for ensemble, _ in results], _join([draws for _, draws in results], axis=0)


def _join(parts: list[Draws], axis: int) -> Draws:
    return {
        name: np.concatenate([part[name] for part in parts if name in part], axis)
        for name in parts[0]
    }


def _refuse_biased(moves: Any) -> None:
    for entry in moves if isinstance(moves, list | tuple) else [moves]:
        move = entry[0] if isinstance(entry, list | tuple) else entry
        if isinstance(move, emcee.moves.DESnookerMove):
            raise ValueError(
                "emcee's DESnookerMove samples the wrong distribution. Use DEMove or StretchMove."
            )
        if moves is not None and not isinstance(move, emcee.moves.Move):
            raise TypeError(
                "moves must be an emcee move, a list of them, or a list of (move, weight) pairs; "
                f"got {move!r}."
            )
