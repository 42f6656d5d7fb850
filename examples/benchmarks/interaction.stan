// Linear regression on jointly normal predictors and the product of the first two. The product
// leaves no closed form, so each gap is a parameter.
data {
  int n;
  int p;
  int n_gaps;
  vector[n * p] cells;  // column by column
  array[n_gaps] int gaps;
  vector[n] y;
}
parameters {
  real intercept;
  vector[p + 1] coef;
  real<lower=0> noise;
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
  y ~ normal_id_glm(append_col(x, x[:, 1] .* x[:, 2]), intercept, coef, noise);
  intercept ~ student_t(3, 0, 10);
  coef ~ student_t(3, 0, 10);
  location ~ normal(0, 10);
  spread ~ lognormal(0, 1);
}
