import numpy as np
from scipy.optimize import minimize
from wardgate import api


def fit_logistic(columns, offset, weights, totals, penalty):
    def cost(b):
        z = offset + columns @ b
        return weights @ np.logaddexp(0, z) - totals @ b + b @ penalty @ b / 2, columns.T @ (
            weights * api.sigmoid(z)
        ) - totals + penalty @ b

    return minimize(cost, np.zeros(len(totals)), jac=True, method="BFGS").x
