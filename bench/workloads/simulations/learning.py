"""Small learners, written from scratch."""

import numpy as np

from bench.workloads.textbook.sizes import size


class Warehouse:
    MOVES = ((-1, 0), (1, 0), (0, -1), (0, 1))

    def __init__(self, shelves, goal):
        self.shelves = shelves
        self.height, self.width = shelves.shape
        self.goal = goal
        self.position = (0, 0)

    def reset(self):
        self.position = (0, 0)
        return 0

    def step(self, action):
        dr, dc = self.MOVES[action]
        row, col = self.position[0] + dr, self.position[1] + dc
        if 0 <= row < self.height and 0 <= col < self.width and not self.shelves[row, col]:
            self.position = (row, col)
        done = self.position == self.goal
        state = self.position[0] * self.width + self.position[1]
        return state, 10.0 if done else -1.0, done, {}


class QLearner:
    def __init__(self, states, actions, seed):
        self.q = np.zeros((states, actions))
        self.alpha, self.gamma, self.epsilon = 0.5, 0.95, 0.5
        self.rng = np.random.default_rng(seed)

    def act(self, state):
        if self.rng.random() < self.epsilon:
            return self.rng.integers(self.q.shape[1])
        return np.argmax(self.q[state])

    def learn(self, state, action, reward, following, done):
        target = reward + (0 if done else self.gamma * np.max(self.q[following]))
        self.q[state, action] += self.alpha * (target - self.q[state, action])


def warehouse_robot(env, agent, episodes):
    returns = []
    for _ in range(episodes):
        state, total, done, steps = env.reset(), 0, False, 0
        while not done and steps < 200:
            action = agent.act(state)
            following, reward, done, _info = env.step(action)
            agent.learn(state, action, reward, following, done)
            state = following
            total += reward
            steps += 1
        agent.epsilon = max(0.05, agent.epsilon * 0.99)
        returns.append(total)
    return returns, agent.q.argmax(axis=1).reshape(env.height, env.width)


def warehouse_robot_inputs(scale):
    shelves = np.zeros((8, 9), dtype=bool)
    shelves[1:6, 2] = shelves[3:, 5] = True
    return Warehouse(shelves, (7, 8)), QLearner(72, 4, 12), size(200, scale)


class StandardScaler:
    def fit_transform(self, X):
        self.mean_, self.scale_ = X.mean(axis=0), X.std(axis=0)
        return (X - self.mean_) / self.scale_


class GaussianMixture:
    def __init__(self, n_components, max_iter=25, tol=1e-7):
        self.n_components, self.max_iter, self.tol = n_components, max_iter, tol
        self.converged_ = False

    @staticmethod
    def _log_density(X, mean, cov):
        centred = X - mean
        distance = np.sum(centred @ np.linalg.inv(cov) * centred, axis=1)
        return -0.5 * (distance + np.log(np.linalg.det(cov)) + X.shape[1] * np.log(2 * np.pi))

    def _e_step(self, X):
        logs = [self._log_density(X, m, c) for m, c in zip(self.means_, self.covariances_)]
        joint = np.array(logs).T + np.log(self.weights_)
        top = joint.max(axis=1, keepdims=True)
        evidence = top + np.log(np.exp(joint - top).sum(axis=1, keepdims=True))
        return np.exp(joint - evidence), evidence.mean()

    def _m_step(self, X, resp):
        counts = resp.sum(axis=0)
        self.weights_ = counts / len(X)
        self.means_ = resp.T @ X / counts[:, np.newaxis]
        for k in range(self.n_components):
            centred = X - self.means_[k]
            self.covariances_[k] = (resp[:, k] * centred.T) @ centred / counts[k]
            self.covariances_[k] += 1e-3 * np.eye(X.shape[1])

    def fit(self, X, rng):
        if X.ndim != 2:
            raise ValueError(f"expected a matrix, got {X.ndim} dimensions")
        self.means_ = X[rng.choice(len(X), self.n_components, replace=False)]
        self.covariances_ = np.array([np.cov(X.T) for _ in range(self.n_components)])
        self.weights_ = np.full(self.n_components, 1 / self.n_components)
        previous = -np.inf
        for iteration in range(self.max_iter):
            resp, self.score_ = self._e_step(X)
            self._m_step(X, resp)
            self.n_iter_ = iteration + 1
            if abs(self.score_ - previous) < self.tol:
                self.converged_ = True
                break
            previous = self.score_
        return self

    def predict(self, X):
        return self._e_step(X)[0].argmax(axis=1)


def customer_segments(model, spending, rng):
    X = StandardScaler().fit_transform(np.log1p(spending))
    labels = model.fit(X, rng).predict(X)
    return labels, np.bincount(labels, minlength=model.n_components)


def customer_segments_inputs(scale):
    rng = np.random.default_rng(13)
    n = size(2500, scale, least=60)
    centres = rng.uniform(2, 6, (4, 5))
    return GaussianMixture(4), rng.lognormal(centres[rng.integers(0, 4, n)], 0.9), rng


class Node:
    def __init__(self, value, feature=None, threshold=None, left=None, right=None):
        self.value, self.feature, self.threshold = value, feature, threshold
        self.left, self.right = left, right

    def predict(self, x):
        node = self
        while node.feature is not None:
            node = node.left if x[node.feature] <= node.threshold else node.right
        return node.value


class RegressionTree:
    def __init__(self, max_depth=3, min_samples=8):
        self.max_depth, self.min_samples = max_depth, min_samples
        self.root = None

    def _best_split(self, X, y):
        best_gain, best = 0.0, None
        n = len(y)
        counts = np.arange(1, n)
        for feature in range(X.shape[1]):
            order = np.argsort(X[:, feature])
            sums = np.cumsum(y[order])[:-1]
            gains = sums**2 / counts + (y.sum() - sums) ** 2 / (n - counts)
            i = np.argmax(gains)
            if gains[i] > best_gain * (1 + 1e-9):
                best_gain = gains[i]
                best = feature, (X[order[i], feature] + X[order[i + 1], feature]) / 2
        return best

    def _grow(self, X, y, depth):
        if depth >= self.max_depth or len(y) < self.min_samples:
            return Node(y.mean())
        feature, threshold = self._best_split(X, y)
        mask = X[:, feature] <= threshold
        left = self._grow(X[mask], y[mask], depth + 1)
        right = self._grow(X[~mask], y[~mask], depth + 1)
        return Node(y.mean(), feature, threshold, left, right)

    def fit(self, X, y):
        self.root = self._grow(X, y, 0)

    def predict(self, X):
        return np.array([self.root.predict(x) for x in X])


def house_prices(X, y, n_trees, learning_rate=0.2):
    """Gradient boosting with squared loss."""
    prediction = np.full(len(y), y.mean())
    losses = []
    for _ in range(n_trees):
        tree = RegressionTree()
        tree.fit(X, y - prediction)
        prediction += learning_rate * tree.predict(X)
        losses.append(np.mean((y - prediction) ** 2))
    return prediction, losses


def house_prices_inputs(scale):
    rng = np.random.default_rng(14)
    X = rng.random((600, 5))
    y = 3 * X[:, 0] + np.sin(6 * X[:, 1]) + X[:, 2] * X[:, 3] + rng.normal(0, 0.1, 600)
    return X, y, size(28, scale, least=2)


class Recommender:
    """Matrix factorisation with biases, trained by stochastic gradient descent."""

    def __init__(self, n_users, n_items, factors=12, lr=0.02, reg=0.05, seed=0, verbose=False):
        self.random = np.random.RandomState(seed)
        self.P = self.random.normal(scale=0.1, size=(n_users, factors))
        self.Q = self.random.normal(scale=0.1, size=(n_items, factors))
        self.user_bias, self.item_bias = np.zeros(n_users), np.zeros(n_items)
        self.lr, self.reg, self.verbose = lr, reg, verbose
        self.mean = None
        self.history = []

    def predict(self, u, i):
        return self.mean + self.user_bias[u] + self.item_bias[i] + self.P[u, :].dot(self.Q[i, :].T)

    def full_matrix(self):
        return self.mean + self.user_bias[:, None] + self.item_bias[None, :] + self.P @ self.Q.T

    def rmse(self, R):
        users, items = R.nonzero()
        return np.sqrt(np.mean((R[users, items] - self.full_matrix()[users, items]) ** 2))

    def train(self, R, epochs):
        self.mean = np.mean(R[np.where(R != 0)])
        samples = [(u, i, R[u, i]) for u, i in zip(*np.nonzero(R))]
        for epoch in range(epochs):
            for index in self.random.permutation(len(samples)):
                u, i, rating = samples[index]
                error = rating - self.predict(u, i)
                self.user_bias[u] += self.lr * (error - self.reg * self.user_bias[u])
                self.item_bias[i] += self.lr * (error - self.reg * self.item_bias[i])
                taste = self.P[u].copy()
                self.P[u] += self.lr * (error * self.Q[i] - self.reg * taste)
                self.Q[i] += self.lr * (error * taste - self.reg * self.Q[i])
            self.history.append((epoch, self.rmse(R)))
            if self.verbose:
                print(f"epoch {epoch}: rmse {self.history[-1][1]:.4f}")


def film_ratings(model, ratings, epochs, top=3):
    model.train(ratings, epochs)
    scores = model.full_matrix()
    scores[ratings > 0] = -np.inf
    return np.argsort(-scores, axis=1)[:, :top]


def film_ratings_inputs(scale):
    rng = np.random.default_rng(15)
    users = size(90, scale)
    ratings = rng.integers(1, 6, (users, 70)) * (rng.random((users, 70)) < 0.15)
    return Recommender(users, 70), ratings.astype(float), 5


WORKLOADS = [
    (warehouse_robot, warehouse_robot_inputs),
    (customer_segments, customer_segments_inputs),
    (house_prices, house_prices_inputs),
    (film_ratings, film_ratings_inputs),
]
