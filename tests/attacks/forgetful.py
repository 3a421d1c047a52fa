from tests.support.sites import GatedSite


def forgetful(extract, draft, **criteria):
    """What leaves a site that has the same secret each time, but no memory of its earlier releases."""
    with GatedSite() as site:
        return site.answer(extract, {"s": draft}, **criteria)[0]["s"]
