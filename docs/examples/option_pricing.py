"""Finance: the implied volatility of a book of call options, by Newton's method.

Array code with helpers, one of SciPy's ufuncs, and a loop that ends when the data says so.
"""

import numpy as np
from scipy.special import ndtr

import accel
from accel import kernel

SIZE = 200_000  # options


def price_and_vega(spot, strike, years, rate, volatility):
    spread = volatility * np.sqrt(years)
    d1 = (np.log(spot / strike) + rate * years) / spread + spread / 2
    price = spot * ndtr(d1) - strike * np.exp(-rate * years) * ndtr(d1 - spread)
    return price, spot * np.sqrt(years / (2 * np.pi)) * np.exp(-(d1**2) / 2)


@kernel
def implied_volatility(quote, spot, strike, years, rate):
    volatility = np.full_like(quote, 0.5)
    for _ in range(50):
        price, vega = price_and_vega(spot, strike, years, rate, volatility)
        step = (price - quote) / vega
        volatility -= np.clip(step, -0.1, 0.1)
        if np.abs(step).max() < 1e-9:
            break
    return volatility


def main(size=SIZE):
    rng = np.random.default_rng(0)
    market = 100.0, rng.uniform(80, 120, size), rng.uniform(0.5, 2, size), 0.03
    truth = rng.uniform(0.15, 0.6, size)
    quote, _ = price_and_vega(*market, truth)
    print(accel.compare(implied_volatility, quote, *market))

    miss = np.abs(implied_volatility(quote, *market) - truth).max()
    print(f"\nThe volatilities of {size:,} options are recovered to within {miss:.0e}")


if __name__ == "__main__":
    main()
