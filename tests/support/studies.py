"""Oracles for the studies: R's survival and msm, and Friedman's benchmark."""

import io
import subprocess

import numpy as np
import pandas as pd

# msm holds a row's covariates until the next row, and adds the change points as rows of unknown state.
_SCRIPT = """
suppressMessages({library(survival); library(msm)})
given <- commandArgs(TRUE)
d <- read.csv(given[1])
limits <- scan(text = given[2], quiet = TRUE); changes <- scan(text = given[3], quiet = TRUE)
minutes <- function(text) as.numeric(as.POSIXct(text, tz = "UTC")) / 60
late <- minutes(d$actual_arrival) - minutes(d$planned_arrival)
d$event <- as.integer(late - minutes(d$actual_departure) + minutes(d$planned_departure) >= 3)
d$number <- ave(d$event, d$trip, FUN = function(e) cumsum(e) - e)
d$state <- 1 + findInterval(late, limits, left.open = TRUE)
show <- function(model, term, ...) cat(paste(model, term, ..., sep = ","), sep = "\\n")
cat("model,term,hazard_ratio,low,high\\n")
if (any(d$event == 1)) {
  cox <- coxph(Surv(from_km, to_km, event) ~ temperature + humidity + strata(number), d, ties = "efron")
  s <- summary(cox)$conf.int
  show("primary_delay", rownames(s), s[, 1], s[, 3], s[, 4])
  first <- survfit(cox, data.frame(temperature = -10, humidity = 90))[1]
  show("check", "survival", tail(first$surv, 1), "", "")
}
for (name in c("temperature", "humidity"))
  d[[name]] <- ave(d[[name]], d$trip, FUN = function(x) c(x[-1], x[length(x)]))
states <- length(limits) + 1
q <- 0.004 * (abs(outer(1:states, 1:states, "-")) == 1)
control <- if (given[4] == "exact") list(fnscale = 1000, reltol = 1e-12, maxit = 1000) else
  list(fnscale = 1000)
seconds <- system.time(chain <- msm(state ~ to_km, subject = trip, data = d, qmatrix = q,
  covariates = ~ temperature + humidity, pci = changes, control = control))[["elapsed"]]
ratios <- hazard.msm(chain)
for (term in names(ratios)) {
  r <- ratios[[term]]
  show(rownames(r), gsub(",", ";", term), r[, 1], r[, 2], r[, 3])
}
show("check", "seconds", seconds, "", "")
"""
_STATES = {"State 1": "punctual", "State 2": "delayed", "State 3": "over_15_min", " - ": "_to_"}


def fit_in_r(rscript, table, late_min="5", change_km="330", exact=True):
    """Hazard ratios by model and term. Under "check" are msm's seconds and a point of a survival curve."""
    script = table.with_suffix(".R")
    script.write_text(_SCRIPT)
    command = [rscript, script, table, late_min, change_km, "exact" if exact else "usual"]
    done = subprocess.run(command, capture_output=True, text=True, timeout=900)
    assert done.returncode == 0, done.stderr
    found = pd.read_csv(io.StringIO(done.stdout))
    found["model"] = found["model"].replace(_STATES, regex=True)
    found["term"] = found["term"].replace("^timeperiod.*", "after_change", regex=True)
    return found.set_index(["model", "term"])


def uniform_inputs(rng, rows, count):
    return pd.DataFrame(rng.random((rows, count)), columns=[f"x{at + 1}" for at in range(count)])


def friedman(seed, rows=1000, noise=1.0):
    """Friedman's first function (Multivariate adaptive regression splines, 1991). Five inputs are idle."""
    rng = np.random.default_rng(seed)
    x = uniform_inputs(rng, rows, 10)
    y = 10 * np.sin(np.pi * x.x1 * x.x2) + 20 * (x.x3 - 0.5) ** 2 + 10 * x.x4 + 5 * x.x5
    return x.assign(y=y + rng.normal(0, noise, rows))


def linear_table(seed, rows=300, count=23):
    rng = np.random.default_rng(seed)
    x = uniform_inputs(rng, rows, count)
    return x.assign(y=x @ rng.normal(size=count) + rng.normal(0, 0.4, rows))
