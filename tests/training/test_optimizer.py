"""Tests of head training: the gradient, the Adam update and the fitted head."""

import numpy as np
import pytest
from scipy.special import expit

from lightanomaly.inference.lighttrack.replay_file import Bag
from lightanomaly.training.heads.adam import AdamOptimizer
from lightanomaly.training.heads.ensemble import (
    BagBatch,
    EnsembleParameters,
    compute_gradients,
    compute_loss,
    initialize_parameters,
    run_forward_pass,
)
from lightanomaly.training.heads.optimizer import HeadHyperparameters, average_heads, fit_head
from lightanomaly.vision.tracking.track_features import FEATURE_SERIES

SMALL_ENSEMBLE = HeadHyperparameters(member_count=2, hidden_unit_count=4, step_count=120)


def create_random_problem(bag_sizes):
    """Return float64 parameters and a batch with soft targets."""
    rng, sizes = np.random.default_rng(0), np.array(bag_sizes)
    parameters = EnsembleParameters(
        *(rng.normal(0, 0.4, p.shape) for p in initialize_parameters(5, 2, 3, rng))
    )
    batch = BagBatch(
        features=rng.normal(size=(sizes.sum(), 5)),
        base_logits=rng.normal(size=sizes.sum()),
        bag_starts=np.cumsum(sizes) - sizes,
        bag_indices=np.repeat(np.arange(len(sizes)), sizes),
        targets=rng.random(len(sizes)),
    )
    return parameters, batch


def create_bags(seed, count=60):
    """Return bags of six windows. In a positive bag, only the first window has a raised first series."""
    features = np.random.default_rng(seed).normal(3, 1, (count, 6, len(FEATURE_SERIES))).astype(np.float32)
    features[::2, 0, :4] += 6
    return [Bag(windows, index % 2 == 0, "dataset") for index, windows in enumerate(features)]


@pytest.mark.parametrize("name", EnsembleParameters._fields)
def test_gradient_matches_central_finite_differences(name):
    parameters, batch = create_random_problem([1, 4, 2, 3])
    forward = run_forward_pass(parameters, batch)

    def compute_loss_with_fixed_pooling():
        logits = run_forward_pass(parameters, batch).window_logits
        probabilities = expit(np.add.reduceat(forward.pooling_weights * logits, batch.bag_starts))
        return sum(
            compute_loss(member_probabilities, batch.targets) for member_probabilities in probabilities.T
        )

    analytic_gradient = getattr(compute_gradients(parameters, batch, forward), name)
    array, delta = getattr(parameters, name), 1e-6
    numeric_gradient = np.zeros_like(array)
    for index in np.ndindex(array.shape):
        original = array[index]
        for sign in (1, -1):
            array[index] = original + sign * delta
            numeric_gradient[index] += sign * compute_loss_with_fixed_pooling() / (2 * delta)
        array[index] = original
    assert np.abs(numeric_gradient).max() > 1e-3
    np.testing.assert_allclose(analytic_gradient, numeric_gradient, rtol=1e-4, atol=1e-6)


def test_pooled_logit_is_between_mean_and_maximum_of_bag():
    parameters, batch = create_random_problem([3, 5])
    forward = run_forward_pass(parameters, batch)
    for logits, probabilities in zip(
        np.split(forward.window_logits, [3]), forward.bag_probabilities, strict=True
    ):
        assert (expit(logits.mean(axis=0)) < probabilities).all()
        assert (probabilities < expit(logits.max(axis=0))).all()


def test_adam_minimizes_quadratic_and_regularizes_only_matrices():
    matrix, vector = np.zeros((1, 1)), np.zeros(1)
    optimizer = AdamOptimizer([matrix, vector], weight_decay=1.0)
    for _ in range(500):
        optimizer.apply_gradients([matrix - 2, vector - 2], learning_rate=0.02)
    assert (matrix.item(), vector.item()) == pytest.approx((1, 2), abs=0.01)


def test_head_finds_positive_window_in_unseen_bags():
    head = fit_head(create_bags(0, count=300), SMALL_ENSEMBLE)
    bags = create_bags(1)
    assert np.mean([(head.compute_logits(bag.features).max() > 0) == bag.is_positive for bag in bags]) > 0.9
    assert all(head.compute_logits(bag.features).argmax() == 0 for bag in bags if bag.is_positive)


def test_residual_keeps_base_units_and_ignores_excluded_series():
    base_head = fit_head(create_bags(0), SMALL_ENSEMBLE)
    hyperparameters = HeadHyperparameters(2, 4, 20, excluded_series=(FEATURE_SERIES[0],))
    head = fit_head(create_bags(1), hyperparameters, base_head=base_head)
    np.testing.assert_array_equal(head.hidden_weights[:, :8], base_head.hidden_weights)
    np.testing.assert_array_equal(head.linear_weights[:4], base_head.linear_weights[:4])
    assert not head.hidden_weights[:4, 8:].any() and head.output_weights[8:].any()


def test_averaged_head_gives_mean_logit():
    bags = create_bags(0)
    heads = [fit_head(bags, HeadHyperparameters(2, 4, 20), seed) for seed in (0, 1)]
    expected = np.mean([head.compute_logits(bags[0].features) for head in heads], axis=0)
    np.testing.assert_allclose(average_heads(heads).compute_logits(bags[0].features), expected, atol=1e-5)
