"""Writes a study as CSV files, the model and one report."""

from pathlib import Path

import pandas as pd

from permway.report.page import Page
from permway.studies.condition.diagnostics import HIGH_VIF
from permway.studies.condition.fitting import Fit
from permway.studies.condition.scores import CUT_OFF, hosmer_lemeshow
from permway.studies.condition.study import UNCHANGED, VALIDATION, Study
from permway.tables.writing import write_csv

MOST_LISTED = 100
_FORMATS = dict.fromkeys(("success rate", "sensitivity", "specificity", "share", "probability"), ".1%")


def write_study(study: Study, folder: Path) -> list[str]:
    """Returns what to tell the user."""
    tables = {
        "scores": study.scores,
        "roc": study.roc,
        "validation": study.validation,
        "predictions": study.predictions,
    }
    if fit := study.fit:
        tables |= {
            "collinearity": fit.collinearity,
            "components": fit.components.table(),
            "odds_ratios": fit.logistic.odds_ratios().join(fit.vif.rename("vif"), on="term"),
            "statistics": pd.DataFrame(_statistics(fit).items(), columns=["statistic", "value"]),
        }
    tables = {name: _with_days(table) for name, table in tables.items()}
    folder.mkdir(parents=True, exist_ok=True)
    for name, table in tables.items():
        write_csv(folder / f"{name}.csv", table.columns, table.itertuples(index=False))
    if fit:
        study.model.save(folder / "model.json")
    _report(study, tables).write(folder / "report.html")
    figures = [f"{label}: {value}" for label, value in _headline(study).items()]
    return [*figures, *study.notes, f"Report: {folder / 'report.html'}"]


def _with_days(table: pd.DataFrame) -> pd.DataFrame:
    return table.assign(date=table["date"].dt.strftime("%Y-%m-%d")) if "date" in table else table


def _statistics(fit: Fit) -> dict[str, float | str]:
    figures: dict[str, float | str] = {
        "cox_snell_r2": fit.logistic.cox_snell_r2,
        "nagelkerke_r2": fit.logistic.nagelkerke_r2,
    }
    test = hosmer_lemeshow(
        fit.model.probability(fit.training).to_numpy(), fit.training["condition"].to_numpy()
    )
    names = [f"hosmer_lemeshow_{name}" for name in ("chi_square", "dof", "p_value")]
    figures |= dict(zip(names, test or ["undefined: under three groups of risk"] * 3, strict=True))
    if found := fit.adequacy:
        figures |= {
            "kmo": found.kmo,
            "bartlett_chi_square": found.chi_square,
            "bartlett_dof": found.dof,
            "bartlett_p_value": found.p_value,
        }
    return figures | {f"eigenvalue_{at + 1}": value for at, value in enumerate(fit.components.eigenvalues)}


def _headline(study: Study) -> dict[str, str]:
    scores = study.scores.set_index("trial").loc[VALIDATION]
    shown = {"sensitivity": "sensitivity", "specificity": "specificity", "ROC area": "roc_area"}
    day = study.predictions["date"].iloc[0].date()
    due = int((study.predictions["probability"] >= CUT_OFF).sum())
    return {
        f"Likely to need work by {day}": f"{due} of {len(study.predictions)}",
        **{
            f"Validated {label}": f"{scores[name]:.2f}"
            for label, name in shown.items()
            if pd.notna(scores[name])
        },
    }


def _report(study: Study, tables: dict[str, pd.DataFrame]) -> Page:
    limits = (
        f"{study.model.level_limit_mm:g} mm in level or {study.model.alignment_limit_mm:g} mm in alignment"
    )
    page = Page("Track condition study", f"A segment needs work if a standard deviation is over {limits}")

    def show(heading: str, text: str, table: pd.DataFrame) -> None:
        page.heading(heading)
        page.text(text)
        page.table(
            [name.replace("_", " ") for name in table.columns], table.itertuples(index=False), _FORMATS
        )

    page.facts(_headline(study))
    for note in study.notes:
        page.note(note)
    show(
        "Validation",
        f"At a cut-off of {CUT_OFF}. The model is worth using where it beats '{UNCHANGED}', which repeats "
        "the condition found before them.",
        tables["scores"],
    )
    curves = [
        {
            "type": "scatter",
            "mode": "lines",
            "name": name,
            "x": curve["false_alarm_rate"],
            "y": curve["sensitivity"],
        }
        for name, curve in study.roc.groupby("trial", sort=False)
    ]
    if curves:
        axes = {"xaxis": {"title": {"text": "1 - specificity"}}, "yaxis": {"title": {"text": "Sensitivity"}}}
        page.figure({"data": curves, "layout": axes}, "ROC curves")
    if study.fit:
        show(
            "Odds ratios",
            "Per unit of each term, with 95 % bounds. A component's unit is its own SD.",
            tables["odds_ratios"],
        )
        show(
            "Statistics",
            "A Hosmer-Lemeshow p-value under 0.05, or a KMO under 0.5, is a warning.",
            tables["statistics"],
        )
        show("Collinearity", f"A VIF over {HIGH_VIF:g} is high.", tables["collinearity"])
        show(
            "Components",
            "After varimax rotation. Weights apply to standardised indicators.",
            tables["components"],
        )
    likeliest = (
        tables["predictions"].sort_values("probability", ascending=False, kind="stable").head(MOST_LISTED)
    )
    show("Predictions", f"The {len(likeliest)} likeliest to need work. predictions.csv has all.", likeliest)
    return page
