"""The audit trail: who did what, and when. Entries are only ever added."""

from sqlalchemy import Connection, insert

from permway.centre.schema import audit

# A space keeps this apart from the names of users and vehicles.
THE_CENTRE = "the centre"


def record(
    connection: Connection, now_s: float, who: str, action: str, text: str = "", defect_id: int | None = None
) -> None:
    entry = {"time_s": now_s, "defect_id": defect_id, "who": who, "action": action, "text": text}
    connection.execute(insert(audit), entry)
