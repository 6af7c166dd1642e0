import pytest

from tests.support import delivery


def test_kills_lose_nothing_committed_and_count_no_pass_twice(mosquitto, tmp_path):
    assert delivery.kills(mosquitto, tmp_path, count=10, journeys=2)["lost"] == 0


def test_broker_restarts_lose_nothing(mosquitto, tmp_path):
    assert delivery.broker_restarts(mosquitto, tmp_path, count=2)["lost"] == 0


def test_a_link_cut_in_mid_send_loses_nothing(mosquitto, tmp_path):
    assert delivery.cuts(mosquitto, tmp_path, count=2)["lost"] == 0


def test_a_half_open_link_is_noticed_and_loses_nothing(mosquitto, tmp_path):
    assert delivery.half_open(mosquitto, tmp_path, hours=1)["lost"] == 0


@pytest.mark.parametrize("protocol", ["5", "3.1.1"])
def test_a_refused_publish_is_not_a_delivery(mosquitto, tmp_path, protocol):
    assert delivery.acl_refusal(mosquitto, tmp_path, protocol)["lost"] == 0


def test_alerts_go_ahead_of_a_backlog(mosquitto, tmp_path):
    figures = delivery.backlog(mosquitto, tmp_path, hours=3)
    assert (figures["segments"], figures["alerts first"]) == (4320, 6)
