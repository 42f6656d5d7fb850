"""The one sampling driver: seeds, warm-up, stopping and progress around emcee."""

import copy
import math
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

import emcee
import numpy as np
from joblib import Parallel, delayed, effective_n_jobs
from tqdm import tqdm

from skbayes_latent._typing import Draws, Floats
from skbayes_latent.models.sampling.diagnostics import ADEQUATE_ESS, judge

UNSETTLED_R_HAT = 1.15
"""Past this the walkers were still on their way, so their draws count as more warm-up."""
PATIENCE = 32
"""A run that is not adequate may take this many times its most draws, unless it is hopeless."""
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

        It changes no state, and the driver copies what it returns.
        """

    def snapshot(self, positions: Floats) -> Draws:
        """Return what is too large to keep with every draw: see `Plan.stride`."""
        return {}

    def tune(self, positions: Floats, step: int) -> bool:
        """Adapt to a warm-up step that was just taken. Return whether to warm up past the plan."""
        return False


class Density(Model):
    """A model given by its log-posterior, for emcee's stock moves."""

    @abstractmethod
    def log_prob(self, positions: Floats) -> Floats:
        """Return the log-posterior of each walker, up to a constant."""


class Sweep(Model, emcee.moves.Move):
    """A model that is its own emcee move, and updates every walker independently.

    Each ensemble runs a shallow copy, so `start`, `update` and `tune` may set attributes.
    """

    rng: np.random.Generator

    @abstractmethod
    def update(self, positions: Floats, rng: np.random.Generator) -> None:
        """Advance the positions, shaped (walker, dimension), in place."""

    def propose(self, model: Any, state: emcee.State) -> tuple[emcee.State, Any]:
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
    settles_for_less: bool = False
    """Whether draws that are adequate will do once there. If they are not, it goes on further.
    Such a run may have many short chains, so its R-hat is nested."""
    adds_walkers: bool = False
    """Whether to run on by adding ensembles of `n_draws`, up to as many draws in all. That is the
    cure where walkers rest in different modes."""
    thin: int = 1
    """Steps per kept draw."""
    stride: int = 1
    """Kept draws per snapshot."""
    ensemble_size: int | None = None
    """Walkers per emcee sampler, and so per job. It never depends on `n_jobs`; results would."""
    width: int = 1
    """The move needs a multiple of this many walkers. The spare ones are dropped."""


@dataclass(frozen=True)
class Sampling:
    """What the caller asks of a run."""

    seed: int | None
    n_walkers: int | None = None
    n_draws: int | None = None
    moves: Any = None
    n_jobs: int | None = None
    verbose: bool = False

    def reseeded(self, rng: np.random.Generator) -> Sampling:
        return replace(self, seed=int(rng.integers(2**63)))


@dataclass(frozen=True)
class Result:
    draws: Draws
    shortfall: str | None
    """Why the draws do not suffice and what to do about it; None if they do."""
    n_steps: int
    """Taken by each walker, with warm-up, thinning and any draws that were dropped."""
    models: list[Any]
    """Each ensemble's copy of the model, with what it learned in tuning."""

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


def sample(model: Sweep | Density, plan: Plan, sampling: Sampling) -> Result:
    """Sample a `Sweep` with its own move, or a `Density` with the caller's stock moves."""
    _refuse_biased(sampling.moves)
    size = plan.ensemble_size or plan.n_walkers
    sizes = [min(size, plan.n_walkers - first) for first in range(0, plan.n_walkers, size)]
    seeds = np.random.SeedSequence(sampling.seed)

    def advance(
        ensembles: list[_Ensemble], n_warmup: int, n_draws: int
    ) -> tuple[list[_Ensemble], Draws]:
        return _advance_all(ensembles, n_warmup, n_draws, sampling.n_jobs, bar)

    def begin(sizes: list[int]) -> tuple[list[_Ensemble], Draws]:
        pairs = zip(sizes, seeds.spawn(len(sizes)), strict=True)
        ensembles = [_Ensemble(model, sampling.moves, plan, *each) for each in pairs]
        return advance(ensembles, plan.n_warmup, plan.n_draws)

    with tqdm(disable=not sampling.verbose, unit="step", desc="Sampling") as bar:
        (ensembles, draws), kept = begin(sizes), plan.n_draws
        while True:
            verdict = judge(
                draws,
                model.monitored,
                coupled=isinstance(model, Density),
                nested=plan.settles_for_less,
            )
            will_do = plan.settles_for_less and verdict.is_adequate
            most = plan.max_draws * (PATIENCE if plan.settles_for_less and not will_do else 1)
            is_hopeless = (
                8 * kept >= most > plan.max_draws and verdict.ess * most < ADEQUATE_ESS * kept
            )
            if verdict.converged or verdict.ess == 0 or kept >= most or is_hopeless:
                n_steps = max(each.n_steps for each in ensembles)
                models = [each.model for each in ensembles]
                return Result(draws, None if will_do else verdict.advice(), n_steps, models)
            target = verdict.wanted_ess if kept < plan.max_draws else ADEQUATE_ESS
            growth = float(np.clip(1.2 * target / verdict.ess, 1.3, 2.0))
            wanted = min(math.ceil(kept * growth), most)
            if plan.adds_walkers:
                count = math.ceil(len(ensembles) * (wanted / kept - 1))
                more, batch = begin([size] * count)
                wanted = kept * (len(ensembles) + count) // len(ensembles)
                ensembles, draws = ensembles + more, _join([draws, batch], axis=0)
            elif verdict.r_hat > UNSETTLED_R_HAT:
                ensembles, draws = advance(ensembles, plan.n_warmup, wanted)
            else:
                ensembles, batch = advance(ensembles, 0, wanted - kept)
                draws = _join([draws, batch], axis=1)
            kept = wanted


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
        self.n_steps = 0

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

    def _steps(self, bar: Any) -> Iterator[Floats]:
        """Yield the positions after each of emcee's steps, without end."""
        model, state = self.model, self.state or self._start()
        shape = state.coords.shape
        # Unless its backend holds a random state, emcee copies NumPy's global one, and fails if
        # that is not a Mersenne Twister.
        backend = emcee.backends.Backend()
        backend.reset(*shape)
        backend.random_state = state.random_state
        if isinstance(model, Sweep):
            sampler = emcee.EnsembleSampler(*shape, None, moves=model, backend=backend)
        else:
            sampler = emcee.EnsembleSampler(
                *shape, model.log_prob, moves=self.moves, vectorize=True, backend=backend
            )
        state.coords = np.require(state.coords, requirements="W").view(_Uncopied)
        for self.state in sampler.sample(
            state, iterations=None, store=False, skip_initial_state_check=True
        ):
            self.n_steps += 1
            if bar is not None:
                bar.update()
            yield self.state.coords

    def advance(self, n_warmup: int, n_draws: int, bar: Any = None) -> tuple[_Ensemble, Draws]:
        """Warm up for `n_warmup` steps, or longer if the model asks, and then keep `n_draws`."""
        model, plan, steps = self.model, self.plan, self._steps(bar)
        step, wants_more = 0, False
        while step < n_warmup or wants_more:
            step += 1
            wants_more = model.tune(next(steps), step)
        kept: dict[str, list[Any]] = {}
        for draw, positions in enumerate(
            islice(steps, plan.thin - 1, n_draws * plan.thin, plan.thin)
        ):
            snapshot = model.snapshot(positions) if draw % plan.stride == 0 else {}
            for name, values in (model.record(positions) | snapshot).items():
                kept.setdefault(name, []).append(values[: self.size].copy())
        if plan.adds_walkers or not plan.max_draws:  # Positions hold every missing entry.
            self.state = None
        return self, {name: np.array(values).swapaxes(0, 1) for name, values in kept.items()}


def _advance_all(
    ensembles: list[_Ensemble], n_warmup: int, n_draws: int, n_jobs: int | None, bar: Any
) -> tuple[list[_Ensemble], Draws]:
    if len(ensembles) == 1 or effective_n_jobs(n_jobs) == 1:
        results = [each.advance(n_warmup, n_draws, bar) for each in ensembles]
    else:  # A progress bar cannot travel to a worker.
        jobs = (delayed(_Ensemble.advance)(each, n_warmup, n_draws) for each in ensembles)
        results = Parallel(n_jobs, prefer="threads")(jobs)
        bar.update(sum(ensemble.n_steps for ensemble, _ in results) - bar.n)
    return [ensemble for ensemble, _ in results], _join([draws for _, draws in results], axis=0)


def _join(parts: list[Draws], axis: int) -> Draws:
    return {name: np.concatenate([part[name] for part in parts], axis) for name in parts[0]}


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
