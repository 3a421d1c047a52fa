from wardgate import api


class SumsTask(api.Record):
    pass


class SumsState(api.Record):
    pass
