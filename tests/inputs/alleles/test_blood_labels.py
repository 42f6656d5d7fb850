import numpy as np
import pandas as pd
import pytest

from skbayes_latent import Locus
from skbayes_latent.inputs.alleles.blood_labels import MISSING, read_labels

TYPED = {
    ("ABO", "A"): ["a", "A+", "A POS", "A型", "\uff21", "A1", "type A", "A(II)", "\u0410", "A+ve"],
    ("ABO", "B"): ["B Rh(D) negative", "b\u2212", "Group B", "B RhD pos", "B (III) Rh+"],
    ("ABO", "AB"): [" AB ", "ab-", "A2B", "\uff21\uff22\uff0b", "AB\u00a0neg."],
    ("ABO", "O"): ["0", 0, 0.0, "0 positiv", "o-", "0(I)", "O型Rh阳性", "blood group O"],
    ("A1A2BO", "A2B"): ["a2b", "A\u2082B+"],
    ("RhD", "Rh+"): ["+", "pos", "D+", "A+", "Rh(D) positive", "0 positiv"],
    ("RhD", "Rh-"): ["-", "NEG", "AB\u2212", "rh-"],
    ("MNSs", "MS"): [" MS"],
    ("MNSs", "Ms"): ["Ms "],
}
WEAK = ["A weak D", "A+ (weak D)", "A Du", "A RhD weak", "A partial D pos", "A neg, Du+", "A+ weak"]


def read_label(label, phenotypes):
    return read_labels([label], [1], phenotypes)[0]


@pytest.mark.parametrize(
    ("label", "rhesus"),
    [
        *((label, 0) for label in WEAK),
        *((label, 1) for label in ["A neg, weak D negative", "A- Du-"]),
        *((label, MISSING) for label in ["A", "type a", "A1", "A Rh?", "A Rh(D) unknown"]),
    ],
)
def test_a_weak_d_is_positive_and_no_rh_is_blank(label, rhesus):
    assert read_label(label, Locus.preset("ABO").phenotypes) == 0
    assert read_label(label, Locus.preset("RhD").phenotypes) == rhesus


@pytest.mark.parametrize(
    ("locus", "phenotype", "label"), [(*key, each) for key in TYPED for each in TYPED[key]]
)
def test_labels_as_typed(locus, phenotype, label):
    phenotypes = Locus.preset(locus).phenotypes
    assert read_label(label, phenotypes) == phenotypes.index(phenotype)


@pytest.mark.parametrize("label", [None, np.nan, pd.NA, "", "  ", "N/A", "?", "-", "Unknown"])
def test_blanks(label):
    assert read_label(label, Locus.preset("ABO").phenotypes) == MISSING


@pytest.mark.parametrize(
    ("locus", "label", "message"),
    [
        ("ABO", "C", "none of the phenotypes.*'C'"),
        ("ABO", "AO", "'AO'"),
        ("ABO", "Rh+", "'Rh\\+'"),
        ("ABO", 1, "'1'"),
        ("ABO", "II", "'II'.*Two historical systems"),
        ("ABO", "IV+", "Two historical systems"),
        ("ABO", "17;A+;north", "separator"),
        ("A1A2BO", "A", "'A'"),
        ("RhD", "C", "'C'"),
        ("MNSs", "ms", "'ms'"),
    ],
)
def test_unknown_labels_are_named(locus, label, message):
    with pytest.raises(ValueError, match=message):
        read_label(label, Locus.preset(locus).phenotypes)
