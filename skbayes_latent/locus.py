"""Which genotypes show which phenotype."""

import functools
import itertools
from collections.abc import Mapping
from typing import Any

import numpy as np

from skbayes_latent._typing import Floats
from skbayes_latent.models.alleles.em import is_identifiable

MAX_ALLELES = 20

PRESETS = {
    "ABO": {"A": "A/A A/O", "B": "B/B B/O", "AB": "A/B", "O": "O/O"},
    "A1A2BO": {
        "A1": "A1/A1 A1/A2 A1/O",
        "A2": "A2/A2 A2/O",
        "B": "B/B B/O",
        "A1B": "A1/B",
        "A2B": "A2/B",
        "O": "O/O",
    },
    "RhD": {"Rh+": "D/D D/d", "Rh-": "d/d"},
    "MNSs": {
        "MS": "MS/MS MS/Ms",
        "Ms": "Ms/Ms",
        "MNS": "MS/NS MS/Ns Ms/NS",
        "MNs": "Ms/Ns",
        "NS": "NS/NS NS/Ns",
        "Ns": "Ns/Ns",
    },
}


class Locus:
    """A locus, given by the phenotype that each genotype shows.

    Parameters
    ----------
    genotypes : mapping
        From every unordered pair of alleles, as ``"A/O"`` or ``("A", "O")``, to the name of its
        phenotype. From 2 to 20 alleles.

    Attributes
    ----------
    alleles : tuple of str
        In the order of their homozygotes in the mapping.
    phenotypes : tuple of str
        In order of first appearance, which is the order of unnamed count columns.
    genotypes : dict of str to str
        From each genotype, such as ``"A/O"``, to its phenotype.

    Raises
    ------
    ValueError
        If a genotype is absent or repeated, or phenotypes cannot identify the allele frequencies.

    Examples
    --------
    >>> from skbayes_latent import Locus
    >>> Locus({"T/T": "taster", "T/t": "taster", "t/t": "non-taster"}).alleles
    ('T', 't')
    >>> Locus.preset("ABO").phenotypes
    ('A', 'B', 'AB', 'O')
    """

    def __init__(self, genotypes: Mapping[Any, str]) -> None:
        pairs = [_pair(genotype) for genotype in genotypes]
        homozygous = [first for first, second in pairs if first == second]
        self.alleles = tuple(dict.fromkeys([*homozygous, *itertools.chain(*pairs)]))
        self.genotypes = {
            "/".join(pair): str(shown)
            for pair, shown in zip(pairs, genotypes.values(), strict=True)
        }
        self.phenotypes = tuple(dict.fromkeys(self.genotypes.values()))
        _check_complete(self.alleles, pairs)
        if not is_identifiable(self.indicator()):
            raise ValueError(
                f"The frequencies of the alleles {self.alleles} cannot be identified from the "
                f"phenotypes {self.phenotypes}: different frequencies give the same phenotype "
                "counts. Merge the alleles that look alike, or tell more phenotypes apart."
            )

    @staticmethod
    def preset(name: str) -> Locus:
        """Return the locus ``"ABO"``, ``"A1A2BO"``, ``"RhD"`` or ``"MNSs"``."""
        if name not in PRESETS:
            raise ValueError(f"locus must be a Locus or one of {tuple(PRESETS)}; got {name!r}.")
        return Locus(
            {pair: shown for shown, pairs in PRESETS[name].items() for pair in pairs.split()}
        )

    @staticmethod
    def from_dominance(*alleles: str) -> Locus:
        """Return the locus at which each allele hides all later ones, and names its phenotype.

        Examples
        --------
        >>> from skbayes_latent import Locus
        >>> Locus.from_dominance("C", "I", "T").genotypes["I/T"]
        'I'
        """
        if len(set(alleles)) < len(alleles):
            raise ValueError(f"Name each allele once; got {alleles}.")
        pairs = itertools.combinations_with_replacement(alleles, 2)
        return Locus({pair: pair[0] for pair in pairs})

    def indices(self) -> Any:
        """Return each genotype's phenotype and two alleles by position: shape (3, n_genotypes)."""
        rows = [
            [self.phenotypes.index(shown), *map(self.alleles.index, genotype.split("/"))]
            for genotype, shown in self.genotypes.items()
        ]
        return np.array(rows).T

    def indicator(self) -> Floats:
        """Return 1 where two alleles show a phenotype: (n_phenotypes, n_alleles, n_alleles)."""
        phenotype, first, second = self.indices()
        forms = np.zeros((len(self.phenotypes), len(self.alleles), len(self.alleles)))
        forms[phenotype, first, second] = forms[phenotype, second, first] = 1.0
        return forms

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Locus) and repr(self) == repr(other)

    def __hash__(self) -> int:
        return hash(repr(self))

    def __repr__(self) -> str:
        return f"Locus({self.genotypes})"


_shared_preset = functools.cache(Locus.preset)


def as_locus(locus: Locus | str) -> Locus:
    if isinstance(locus, Locus):
        return locus
    if not isinstance(locus, str):
        raise TypeError(f"locus must be a Locus or one of {tuple(PRESETS)}; got {locus!r}.")
    return _shared_preset(locus)


def _pair(genotype: Any) -> tuple[str, str]:
    parts = genotype if isinstance(genotype, tuple) else str(genotype).split("/")
    names = [str(part).strip() for part in parts]
    if len(names) != 2 or not all(names) or "/" in "".join(names):
        raise ValueError(f"Write a genotype as 'A/O' or ('A', 'O'); got {genotype!r}.")
    return names[0], names[1]


def _check_complete(alleles: tuple[str, ...], pairs: list[tuple[str, str]]) -> None:
    if not 2 <= len(alleles) <= MAX_ALLELES:
        raise ValueError(f"A locus takes 2 to {MAX_ALLELES} alleles; got {len(alleles)}.")
    given = [frozenset(pair) for pair in pairs]
    for pair in itertools.combinations_with_replacement(alleles, 2):
        if (times := given.count(frozenset(pair))) != 1:
            raise ValueError(
                f"Every genotype needs exactly one phenotype, and {'/'.join(pair)} has {times}."
            )
