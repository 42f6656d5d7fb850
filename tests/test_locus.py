import pickle

import pytest

from skbayes_latent import AlleleEM, Locus


@pytest.mark.parametrize(
    ("name", "alleles", "phenotypes"),
    [
        ("ABO", "A B O", "A B AB O"),
        ("A1A2BO", "A1 A2 B O", "A1 A2 B A1B A2B O"),
        ("RhD", "D d", "Rh+ Rh-"),
        ("MNSs", "MS Ms NS Ns", "MS Ms MNS MNs NS Ns"),
    ],
)
def test_presets_keep_the_usual_order(name, alleles, phenotypes):
    locus = Locus.preset(name)
    assert locus.alleles == tuple(alleles.split())
    assert locus.phenotypes == tuple(phenotypes.split())
    assert (locus.indicator().sum(axis=0) == 1).all()


def test_equal_however_written_and_after_pickling():
    written = Locus({("T", "T"): "T", "T / t": "T", "t/t": "t"})
    assert {written, Locus.from_dominance("T", "t"), pickle.loads(pickle.dumps(written))} == {
        written
    }


@pytest.mark.parametrize(
    "genotypes",
    [
        {"a/a": "x", "a/b": "x", "b/b": "x"},
        # Either allele could be the common one.
        {"a/a": "pure", "b/b": "pure", "a/b": "mixed"},
        # Enough phenotypes, but b and c can swap.
        {"a/a": "1", "a/b": "2", "a/c": "2", "b/b": "3", "c/c": "3", "b/c": "4"},
        {"a/a": "1", "a/b": "2", "a/c": "2", "b/b": "3", "c/c": "3", "b/c": "3"},
    ],
)
def test_unidentifiable(genotypes):
    with pytest.raises(ValueError, match="cannot be identified"):
        Locus(genotypes)


@pytest.mark.parametrize(
    ("genotypes", "message"),
    [
        ({"a/a": "x", "b/b": "y"}, "a/b has 0"),
        ({"a/a": "x", "b/b": "y", "a/b": "x", "b/a": "y"}, "a/b has 2"),
        ({"aa": "x"}, "Write a genotype as"),
        ({"a/a": "x"}, "2 to 20 alleles"),
        ({f"{i}/{i}": "x" for i in range(21)}, "2 to 20 alleles; got 21"),
    ],
)
def test_malformed(genotypes, message):
    with pytest.raises(ValueError, match=message):
        Locus(genotypes)


@pytest.mark.parametrize("locus", ["Kell", 3])
def test_unknown_locus_lists_the_presets(locus):
    with pytest.raises((ValueError, TypeError), match="A1A2BO"):
        AlleleEM(locus=locus).fit([1, 2, 3, 4])
