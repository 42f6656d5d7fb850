// ABO allele frequencies under Hardy-Weinberg proportions, with a flat Dirichlet prior.
data {
  array[4] int<lower=0> counts;  // A, B, AB, O
}
parameters {
  simplex[3] allele_freq;  // A, B, O
}
model {
  real a = allele_freq[1];
  real b = allele_freq[2];
  real o = allele_freq[3];
  counts ~ multinomial([a * (a + 2 * o), b * (b + 2 * o), 2 * a * b, o * o]');
}
