"""Fig. 5: does the interaction bring distances nearer to opinion scores?"""

from dataclasses import replace

from neurospec.analysis.quality import measure_pairs
from neurospec.analysis.quality_agreement import KINDS
from neurospec.experiments.claims import Claim
from neurospec.experiments.experiment import Experiment, Outcome
from neurospec.experiments.setting import LAYERS, Setting
from neurospec.model import load
from neurospec.plots.quality import plot_ratings

PUBLISHED = "dn, the authors' gains"
IMPROVES = Claim(
    "improves_quality", "Wilson-Cowan describes the visibility of distortions better than linear V1",
    "shown in a figure", "Pearson's r with opinion, minus that of v1", above=0,
)  # fmt: skip


def opinion(setting: Setting, out: Outcome) -> None:
    if setting.scores is None:
        out.missing = (
            "This needs opinion scores: give --scores a CSV of reference, distorted and score, or the folder of "
            "TID2008 or TID2013. The paper used TID (Ponomarenko et al., www.ponomarenko.info)."
        )
        return
    node = setting.node
    ratings = measure_pairs(setting.model, setting.scores, [*LAYERS, node], compile="long")
    published = measure_pairs(load("retina_v1_published"), setting.scores, "dn", compile="long")
    ratings = replace(ratings, measures=ratings.measures | {PUBLISHED: published.measures["dn"]})
    agreement = ratings.agreement(seed=setting.seed)
    out.judge(IMPROVES, agreement.difference(node, "v1", "pearson"))
    shown = replace(ratings, measures={name: ratings.measures[name] for name in ("v1", "dn", node)})
    out.draw("fig5", plot_ratings(shown, agreement), f"Opinion against distance, for {len(setting.scores)} pairs.")
    out.tabulate(
        "fig5_correlations",
        f"Correlation with opinion. Intervals are the wider from resampling {' and '.join(agreement.resamplings)}.",
        ["Measure", "Pearson", "Spearman", "Pearson, minus v1's", "Spearman, minus v1's"],
        (
            [name]
            + [agreement.correlation(name, kind) for kind in KINDS]
            + [agreement.difference(name, "v1", kind) for kind in KINDS]
            for name in ratings.measures
        ),
    )


OPINION = Experiment(("fig5",), "Fig. 5: opinion scores", opinion, (IMPROVES,), effort=8, takes_scores=True)
