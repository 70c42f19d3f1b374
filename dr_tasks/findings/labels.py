"""Doubtful labels.

Two witnesses give an item's class without seeing its label: its neighbours' vote, and a kernel ridge
regression on landmarks, left-one-out in closed form. A softmax weighs them. The given labels are taken to
be that model's, of which an unknown share was replaced at random, and all is fitted by maximum
likelihood. The doubt is the posterior probability that the item's label is one of the replaced.
"""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import cholesky, solve_triangular
from scipy.special import softmax

FEWEST_MEMBERS, MOST_CLASSES = 5, 1000  # of the classes that are judged
TRAINING_ITEMS, TRAINING_VALUES = 8000, 2**22
CONFUSIONS_UP_TO = 30  # classes; so few also get a weight for each pair, which learns what looks alike
CONFUSION_PRIOR = 4.0  # the precision of a Gaussian prior on each of those weights
RIDGE = 1.0
MOST_NOISE, NOISE_PRIOR = 0.3, 20
DOUBTFUL = 0.15


def judged_classes(names: np.ndarray, codes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Of the labels `names[codes]`: those with enough items to judge, and each item's place there, or -1."""
    counts = np.bincount(codes, minlength=len(names))
    counts[names == ""] = 0
    largest = np.argsort(-counts, kind="stable")[:MOST_CLASSES]
    chosen = np.sort(largest[counts[largest] >= FEWEST_MEMBERS])
    chosen = chosen if len(chosen) > 1 else chosen[:0]
    places = np.full(len(names), -1, np.int32)
    places[chosen] = np.arange(len(chosen))
    return names[chosen], places[codes]


def kernel(to_landmarks: np.ndarray) -> np.ndarray:
    """Lengths are in units of the typical one between landmarks."""
    return np.exp(-np.square(to_landmarks))


def log_votes(neighbour_codes: np.ndarray, classes: int) -> np.ndarray:
    """(items, classes). Nearer neighbours count for more, and unjudged ones abstain."""
    votes, items = np.zeros((len(neighbour_codes), classes + 1)), np.arange(len(neighbour_codes))
    for rank, codes in enumerate(neighbour_codes.T):
        votes[items, codes] += 1 / (rank + 2)
    votes = votes[:, :classes]
    return np.log(votes / np.maximum(votes.sum(axis=1, keepdims=True), 1e-9) + 0.2 / max(classes, 10))


@dataclass(frozen=True)
class Judge:
    ridge: np.ndarray  # (landmarks, classes)
    weights: np.ndarray  # the share of replaced labels, the two witnesses' weights, then the confusions

    def verdicts(self, scores: np.ndarray, votes: np.ndarray, codes: np.ndarray) -> np.ndarray:
        """Two rows: the doubt of each label, and the likeliest other class."""
        chances, items = _chances(self.weights, scores, votes), np.arange(len(codes))
        kept, replaced = _likelihoods(self.weights[0], chances[items, codes], scores.shape[1])
        chances[items, codes] = -1
        return np.stack([replaced / (kept + replaced), chances.argmax(axis=1)])


def fit_judge(
    features: np.ndarray, votes: np.ndarray, codes: np.ndarray, between: np.ndarray
) -> tuple[Judge, np.ndarray]:
    """From the training items' kernel to the landmarks. Also gives their own verdicts, left-one-out."""
    from scipy.optimize import minimize

    classes = votes.shape[1]
    features, targets = features.astype(np.float64), np.eye(classes)[codes] - 1 / classes
    # The kernel of a metric that is not Euclidean has negative eigenvalues, which are no penalty.
    values, vectors = np.linalg.eigh(kernel(between.astype(np.float64)))
    penalty = (vectors * (RIDGE * np.abs(values) + 1e-4)) @ vectors.T
    root = cholesky(features.T @ features + penalty, lower=True)
    whitened = solve_triangular(root, features.T, lower=True)
    leverage = np.minimum(np.square(whitened).sum(axis=0), 1 - 1e-6)[:, None]
    ridge = solve_triangular(root.T, whitened @ targets)
    scores = (features @ ridge - leverage * targets) / (1 - leverage)

    confusions = (classes + 1) * classes if classes <= CONFUSIONS_UP_TO else 0
    bounds = [(1e-3, MOST_NOISE), (0, 100), (0, 10), *[(None, None)] * confusions]
    start = np.r_[0.02, 4, 0.5, np.zeros(confusions)]
    arguments = (scores, votes, codes)
    best = minimize(_loss, start, arguments, "L-BFGS-B", jac=True, bounds=bounds, options={"maxiter": 40})
    judge = Judge(ridge, best.x)
    return judge, judge.verdicts(scores, votes, codes)


def _chances(weights: np.ndarray, scores: np.ndarray, votes: np.ndarray) -> np.ndarray:
    logits = weights[1] * scores + weights[2] * votes
    if len(weights) > 3:
        confusions = weights[3:].reshape(-1, scores.shape[1])
        logits += scores @ confusions[1:] + confusions[0]
    return softmax(logits, axis=1)


def _likelihoods(noise: float, chance: np.ndarray, classes: int) -> tuple[np.ndarray, np.ndarray]:
    """Of the given label: if it was kept, and if it replaced another."""
    return (1 - noise) * chance, noise * (1 - chance) / (classes - 1)


def _loss(
    weights: np.ndarray, scores: np.ndarray, votes: np.ndarray, codes: np.ndarray
) -> tuple[float, np.ndarray]:
    (count, classes), noise, confusions = scores.shape, weights[0], weights[3:]
    chances, items = _chances(weights, scores, votes), np.arange(count)
    own = chances[items, codes]
    likelihood = np.add(*_likelihoods(noise, own, classes))
    chances[items, codes] -= 1
    by_logit = chances * ((1 - noise * classes / (classes - 1)) * own / likelihood / count)[:, None]
    by_noise = ((own - (1 - own) / (classes - 1)) / likelihood).mean()
    gradient = np.r_[
        by_noise, (by_logit * scores).sum(), (by_logit * votes).sum(), CONFUSION_PRIOR * confusions / count
    ]
    if len(confusions):
        gradient[3:] += np.vstack([by_logit.sum(axis=0), scores.T @ by_logit]).ravel()
    # A weak Beta prior on the share keeps it low where the labels have little to do with the data.
    gradient[0] += NOISE_PRIOR / (1 - noise) / count
    penalties = CONFUSION_PRIOR * confusions @ confusions / 2 / count - NOISE_PRIOR * np.log1p(-noise) / count
    return float(penalties - np.log(likelihood).mean()), gradient
