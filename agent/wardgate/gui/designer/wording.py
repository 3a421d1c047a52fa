"""The study file's keys, as the designer names and explains them."""

from wardgate.gui.screens.policy import NAMES as POLICY_NAMES

# The keys on the designer's Study tab.
DESCRIPTION_KEYS = ("title", "question", "protocol", "agreement")
COHORT_KEYS = ("patient", "rows", "retain_until")
PRIVACY_KEYS = ("policy", "waivers")
STUDY_KEYS = (*DESCRIPTION_KEYS, *COHORT_KEYS, *PRIVACY_KEYS)

NAMES = {
    **POLICY_NAMES,
    "patient": "Patient column",
    "order_by": "In the order of",
    "one_of": "Is one of",
    "rows": "A patient's rows",
    "retain_until": "Keep the cohorts until",
    "agreement": "Data-sharing agreement",
    "policy": "A stricter policy, for every site",
    "exact_by_site": "Exact figures by site",
    "center": "Centre",
    "missing": "Values that mean missing",
    "fixed": "The same in all of a patient's rows",
    "input_only": "Used only to derive other variables",
    "bands": "Bands of a number",
}
HINTS = {
    "label": "What tables and figures call it.",
    "question": "In plain words. It opens the invitation and the report.",
    "protocol": "Its reference, or its text.",
    "agreement": "Its reference, or its text.",
    "patient": "The column that identifies a patient. Leave it empty if each row is one patient.",
    "keep": "Which of a patient's eligible rows the cohort holds.",
    "retain_until": "After this day, each site's cohort is locked until the site deletes it.",
    "policy": "Leave a field empty to let each site's own policy apply.",
    "waivers": "Each site's reviewer must grant these with a written reason, or decline the study. A smaller k here "
    "applies only to the network's totals.",
    "exact_by_site": "A site's own figures leave without noise, wherever each group behind them is large enough.",
    "range": "The lowest and the highest that a patient could have.",
    "levels": "The first is the reference, and an outcome's last is the event.",
    "column": "If the sites' files call it something else.",
    "codes": "What files hold for each level, one on each line, such as 1 = male.",
    "grid": "The number of equal steps for histograms and trees, or the cuts themselves.",
    "center": "What models subtract. By default, the middle of the range.",
    "scale": "What models divide by. By default, a quarter of the range.",
    "difference": "To derive it: two variables above it, the first less the second.",
    "ratio": "To derive it: two variables above it, as factor × the first ÷ the second to the power.",
    "cuts": "Where each band but the first starts.",
}
