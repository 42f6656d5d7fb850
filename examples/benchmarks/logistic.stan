// Logistic regression on jointly normal predictors. Each gap is a parameter, as there is no closed
// form to integrate it out.
data {
  int n;
  int p;
  int n_gaps;
  vector[n * p] cells;  // column by column
  array[n_gaps] int gaps;
  array[n] int y;
}
parameters {
  real intercept;
  vector[p] coef;
  row_vector[p] location;
  vector<lower=0>[p] spread;
  cholesky_factor_corr[p] correlation_root;
  vector[n_gaps] entries;
}
model {
  vector[n * p] completed = cells;
  completed[gaps] = entries;
  matrix[n, p] x = to_matrix(completed, n, p);
  matrix[p, p] whitener = mdivide_left_tri_low(correlation_root, diag_matrix(inv(spread)));
  target += -0.5 * dot_self(to_vector((x - rep_matrix(location, n)) * whitener'));
  target += n * sum(log(diagonal(whitener)));
  y ~ bernoulli_logit_glm(x, intercept, coef);
  intercept ~ student_t(3, 0, 10);
  coef ~ student_t(3, 0, 2.5);
  location ~ normal(0, 10);
  spread ~ lognormal(0, 1);
}
