"""What the window and the command line both say after a step. {} stands for its one detail."""

from datetime import datetime

ACCEPTED = "Accepted version {} of the study."
FROZEN = "Froze a cohort of {} patients."
REJECTED = "Rejected the reply. Nothing left this site."
REVIEW_EACH = "Each exchange needs a review again."
SET_ASIDE = "{} is set aside until its next reply. It still gets the results."
COUNTS_AGAIN = "{} counts again."
PINNED = "Pinned the card of {}."
CODE_CONFIRMED = "Confirmed the roster code. Say so at the meeting."
PLUGIN_APPROVED = "Approved {}, for as long as its files stay as they are."
READ_BACK = "Wrote {}, and read it back."
SCORED = "Wrote {}. It describes single patients, so keep it at this site."
FOR_PAPER = "Wrote the tables, figures and methods to {}. Start with results.docx."
NO_MEMORY = "There is not enough memory for this step. Close other programs, and try again."


def when(time: datetime | None) -> str:
    return f"{time.astimezone():%Y-%m-%d %H:%M}" if time else ""
