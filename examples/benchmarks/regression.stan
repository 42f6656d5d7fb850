// BayesianMissingRegressor's model, on standardised columns, with the gaps as parameters.
data {
  int n;
  int p;
  int n_gaps;
  matrix[n, p] observed;  // zero at the gaps
  array[n_gaps] int gap_row;
  array[n_gaps] int gap_column;
  vector[n] y;
  int<lower=0, upper=1> joint;
  int<lower=0, upper=1> ridge;
}
parameters {
  real intercept;
  vector[p] coef;
  real<lower=0> noise;
  array[ridge] real<lower=0, upper=1> prior_r2;
  vector[n_gaps] entries;
  array[joint] real log_excess;
  array[joint] real log_level;
  row_vector[joint * p] centre;
  cholesky_factor_cov[joint * p] root;  // of the precision
}
model {
  matrix[n, p] x = observed;
  for (gap in 1:n_gaps) x[gap_row[gap], gap_column[gap]] = entries[gap];
  y ~ normal_id_glm(x, intercept, coef, noise);
  if (ridge) {
    prior_r2 ~ beta(0.5, 0.5);
    coef ~ normal(0, noise * sqrt(prior_r2[1] / (1 - prior_r2[1]) / p));
    target += -log(noise);
  }
  if (joint) {
    real freedom = p + exp(log_excess[1]);
    real scale = freedom * exp(log_level[1]);
    log_excess ~ logistic(log(p), 1);
    log_level ~ normal(0, 3);
    root ~ wishart_cholesky(freedom, identity_matrix(p) / sqrt(scale));
    target += (n + 1) * sum(log(diagonal(root))) - 0.005 * dot_self(centre * root);
    target += -0.5 * dot_self(to_vector((x - rep_matrix(centre, n)) * root));
  } else {
    entries ~ std_normal();
  }
}
