// Linear regression on jointly normal predictors, with a random intercept and a random slope of
// the first, which has no gaps. Each gap is a parameter, and the effects are not centred.
data {
  int n;
  int p;
  int n_gaps;
  int n_groups;
  vector[n * p] cells;  // column by column
  array[n_gaps] int gaps;
  array[n] int group;
  vector[n] y;
}
parameters {
  real intercept;
  vector[p] coef;
  real<lower=0> noise;
  row_vector[p] location;
  vector<lower=0>[p] spread;
  cholesky_factor_corr[p] correlation_root;
  vector[n_gaps] entries;
  vector<lower=0>[2] effect_spread;
  cholesky_factor_corr[2] effect_root;
  matrix[n_groups, 2] scores;
}
model {
  vector[n * p] completed = cells;
  completed[gaps] = entries;
  matrix[n, p] x = to_matrix(completed, n, p);
  matrix[p, p] whitener = mdivide_left_tri_low(correlation_root, diag_matrix(inv(spread)));
  target += -0.5 * dot_self(to_vector((x - rep_matrix(location, n)) * whitener'));
  target += n * sum(log(diagonal(whitener)));
  matrix[n_groups, 2] effects = scores * diag_pre_multiply(effect_spread, effect_root)';
  y ~ normal_id_glm(x, intercept + effects[group, 1] + effects[group, 2] .* x[:, 1], coef, noise);
  to_vector(scores) ~ std_normal();
  effect_spread ~ cauchy(0, 1.25);
  effect_root ~ lkj_corr_cholesky(1);
  intercept ~ student_t(3, 0, 10);
  coef ~ student_t(3, 0, 10);
  location ~ normal(0, 10);
  spread ~ lognormal(0, 1);
}
