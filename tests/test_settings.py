import pytest

from streamclf.errors import StreamclfError
from streamclf.settings.load import load_settings
from streamclf.topics import TopicNames


def test_flags_beat_the_environment_which_beats_the_file(tmp_path):
    file = tmp_path / "settings.toml"
    file.write_text('[join]\ngrace = 1\nmax_age = "36h"\n[metrics]\nport = 1\nwindow = 1\n', "utf-8-sig")
    environ = {"STREAMCLF_METRICS__PORT": "2", "STREAMCLF_METRICS__WINDOW": "2"}
    settings = load_settings(file, {"metrics.port": 3, "metrics.window": None}, environ)
    assert (settings.join.grace, settings.metrics.window, settings.metrics.port) == (1, 2, 3)
    assert settings.join.max_age == 36 * 3600


def test_a_log_level_may_be_in_capitals():
    assert load_settings(environ={"STREAMCLF_LOG__LEVEL": "DEBUG"}).log.level == "debug"


def test_what_kubernetes_injects_is_no_setting():
    assert load_settings(environ={"STREAMCLF_PORT": "tcp://10.0.0.1:9464"}) == load_settings(environ={})


@pytest.mark.parametrize(
    ("variable", "value", "message"),
    [
        ("STREAMCLF_KAFKA__BOOTSTRAPP", "x", "did you mean kafka.bootstrap"),
        ("STREAMCLF_JOINS__GRACE", "1", "did you mean join.grace"),
        ("STREAMCLF_JOIN__GRACE", "soon", "join.grace in STREAMCLF_JOIN__GRACE: expected seconds"),
        ("STREAMCLF_JOIN__SHARE", "nan", "join.share"),
        ("STREAMCLF_KAFKA__DELIVERY", "twice", "'at-least-once' or 'exactly-once'"),
        ("STREAMCLF_FLEET__NAME", "../up", "fleet.name"),
        ("STREAMCLF_INPUT__TOPICS", "a topic", "input.topics"),
    ],
)
def test_a_bad_setting_is_named_in_one_line(variable, value, message):
    with pytest.raises(StreamclfError, match=message) as refused:
        load_settings(environ={variable: value})
    assert "\n" not in str(refused.value)


@pytest.mark.parametrize(
    ("content", "message"), [("[kafka", "cannot read"), ("bootstrap = 'x'", "kafka.bootstrap")]
)
def test_a_bad_file_is_named(tmp_path, content, message):
    (file := tmp_path / "settings.toml").write_text(content)
    with pytest.raises(StreamclfError, match=message):
        load_settings(file)


def test_a_worker_may_not_read_its_own_output():
    with pytest.raises(StreamclfError, match="two jobs"):
        TopicNames.of(load_settings(flags={"input.topics": "streamclf.predictions"}))
