// Linear regression on jointly normal predictors, with the gaps integrated out.
// The rows that share a pattern of gaps enter through their count, mean and scatter alone.
data {
  int p;
  int n_patterns;
  array[n_patterns] int n_rows;
  array[n_patterns] int n_seen;
  array[n_patterns, p + 1] int order;  // the observed columns first; y is column p + 1
  array[n_patterns] vector[p + 1] centre;
  array[n_patterns] int rank;
  array[n_patterns] matrix[p + 1, p + 1] scatter_root;  // its first `rank` columns
}
parameters {
  real intercept;
  vector[p] coef;
  real<lower=0> noise;
  vector[p] location;
  vector<lower=0>[p] spread;
  cholesky_factor_corr[p] correlation_root;
}
model {
  matrix[p, p] covariance = multiply_lower_tri_self_transpose(
    diag_pre_multiply(spread, correlation_root));
  vector[p] cross = covariance * coef;
  matrix[p + 1, p + 1] joint = append_row(
    append_col(covariance, cross), append_col(cross', dot_product(coef, cross) + square(noise)));
  vector[p + 1] joint_mean = append_row(location, intercept + dot_product(coef, location));
  for (g in 1:n_patterns) {
    int k = n_seen[g];
    array[k] int seen = order[g, 1:k];
    matrix[k, k] root = cholesky_decompose(joint[seen, seen]);
    vector[k] offset_of_mean = sqrt(n_rows[g]) * (centre[g, seen] - joint_mean[seen]);
    matrix[k, rank[g] + 1] deviations = append_col(offset_of_mean, scatter_root[g, seen, 1:rank[g]]);
    target += -0.5 * dot_self(to_vector(mdivide_left_tri_low(root, deviations)));
    target += -n_rows[g] * sum(log(diagonal(root)));
  }
  intercept ~ student_t(3, 0, 10);
  coef ~ student_t(3, 0, 10);
  location ~ normal(0, 10);
  spread ~ lognormal(0, 1);
}
