"""How the train is placed on the route."""

from permway.config.section import Section


class Position(Section):
    pass
