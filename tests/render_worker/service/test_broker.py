"""Celery and redis-py use the same server, database and TLS checks. The server is a real Redis on loopback."""

import os
import subprocess
from types import SimpleNamespace
from urllib.parse import quote

import pytest
import redis
from kombu import pools
from kombu.exceptions import OperationalError

from nirvis.errors import InputError
from render_worker.service.broker import Broker
from render_worker.service.registration import register_with_api
from tests.support.live_service import PASSWORD, LiveService, find_free_port

SPECIAL_PASSWORD = "a;b/c?d#e@f:g%20+é"


def create_certificate(directory, name, *options):
    """Write `name.pem` and `name.key`. The certificate is self-signed unless `options` name a CA."""
    command = [
        "openssl",
        "req",
        "-x509",
        "-newkey",
        "ec",
        "-pkeyopt",
        "ec_paramgen_curve:P-256",
        "-nodes",
        "-days",
        "2",
    ]
    command += ["-subj", f"/CN={name}", "-keyout", f"{name}.key", "-out", f"{name}.pem", *options]
    subprocess.run(command, cwd=directory, check=True, capture_output=True)


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    """A Redis with a plain port, a Unix socket, and a TLS port whose certificate is valid for 127.0.0.1 only."""
    directory, tls_port = tmp_path_factory.mktemp("redis"), find_free_port()
    for name in ("ca", "other-ca"):
        create_certificate(directory, name, "-addext", "keyUsage=critical,keyCertSign")
    for name in ("server", "client"):
        extensions = ["-addext", "basicConstraints=CA:FALSE", "-addext", "subjectAltName=IP:127.0.0.1"]
        create_certificate(directory, name, "-CA", "ca.pem", "-CAkey", "ca.key", *extensions)
    options = ["--tls-port", str(tls_port), "--tls-auth-clients", "optional", "--tls-ca-cert-file", "ca.pem"]
    options += ["--tls-cert-file", "server.pem", "--tls-key-file", "server.key", "--unixsocket", "a b"]
    with LiveService(directory) as service:
        service.start_redis(*options)
        admin = redis.Redis.from_url(service.redis_url)
        admin.execute_command("ACL", "SETUSER", "ann", "on", f">{SPECIAL_PASSWORD}", "~*", "&*", "+@all")
        placeholders = {
            "directory": directory,
            "port": admin.get_connection_kwargs()["port"],
            "tls_port": tls_port,
            "password": PASSWORD,
            "special_password": quote(SPECIAL_PASSWORD, safe=";"),
        }
        yield SimpleNamespace(service=service, admin=admin, format_url=lambda url: url.format(**placeholders))


@pytest.fixture(autouse=True)
def reset_server(server):
    pools.reset()  # its keys omit the TLS options, so tests would share connections
    server.admin.flushall()
    server.admin.config_resetstat()


def list_used_databases(server):
    return sorted(server.admin.info("keyspace"))


@pytest.mark.parametrize(
    ("url", "database"),
    [
        ("redis://:{password}@127.0.0.1:{port}", 0),
        ("redis://:{password}@127.0.0.1:{port}/3", 3),
        (" REDIS://:{password}@127.0.0.1:{port}/3/\r\n", 3),
        ("redis://127.0.0.1:{port}?db=3&password={password}", 3),
        ("redis://ann:{special_password}@127.0.0.1:{port}/3", 3),
        ("unix://:{password}@{directory}/a%20b", 0),
        ("unix://{directory}/a b?db=3&password={password}", 3),
        ("unix://ann:{special_password}@{directory}/a%20b?db=3", 3),
        ("rediss://:{password}@127.0.0.1:{tls_port}/3?ssl_ca_certs={directory}/ca.pem", 3),
        (
            "rediss://:{password}@127.0.0.1:{tls_port}?db=3&ssl_cert_reqs=CERT_REQUIRED&ssl_ca_certs={directory}/ca.pem",
            3,
        ),
    ],
)
def test_both_clients_use_the_database_in_the_url(server, url, database):
    broker = Broker(server.format_url(url))
    broker.send_task("dataset", "000001")
    assert broker.list_queued_tasks() == [("dataset", "000001")]
    assert list_used_databases(server) == [f"db{database}"]


@pytest.mark.parametrize(
    ("url", "reason"),
    [
        ("rediss://:{password}@127.0.0.1:{tls_port}", "certificate"),
        ("rediss://:{password}@127.0.0.1:{tls_port}?ssl_ca_certs={directory}/other-ca.pem", "certificate"),
        ("rediss://:{password}@localhost:{tls_port}?ssl_ca_certs={directory}/ca.pem", "Hostname mismatch"),
    ],
    ids=["system-ca", "other-ca", "other-host-name"],
)
def test_neither_client_sends_the_password_to_an_unverified_server(server, url, reason, tmp_path):
    broker = Broker(server.format_url(url))
    with pytest.raises(OperationalError, match=f"verify failed.*{reason}"):
        broker.send_task("dataset", "000001")
    with pytest.raises(InputError, match=f"not trusted.*{reason}.*ssl_ca_certs"):
        register_with_api(broker, "worker", tmp_path, lambda: None)
    assert not server.admin.info("commandstats").keys() & {"cmdstat_auth", "cmdstat_hello"}


def test_both_clients_present_the_client_certificate(server):
    url = "rediss://:{password}@127.0.0.1:{tls_port}?ssl_ca_certs={directory}/ca.pem"
    server.admin.config_set("tls-auth-clients", "yes")
    try:
        with pytest.raises(redis.ConnectionError):
            Broker(server.format_url(url)).list_queued_tasks()
        broker = Broker(
            server.format_url(url + "&ssl_certfile={directory}/client.pem&ssl_keyfile={directory}/client.key")
        )
        broker.send_task("dataset", "000001")
        assert broker.list_queued_tasks() == [("dataset", "000001")]
    finally:
        server.admin.config_set("tls-auth-clients", "optional")


@pytest.mark.parametrize("name", ["BROKER_URL", "BROKER_READ_URL", "BROKER_WRITE_URL", "CONFIG_MODULE", "LOADER"])
def test_celery_environment_variables_have_no_effect(server, monkeypatch, name):
    url = server.format_url("redis://:{password}@127.0.0.1:{port}")
    monkeypatch.setitem(os.environ, f"CELERY_{name}", f"{url}/5")
    broker = Broker(f"{url}/3")
    broker.send_task("dataset", "000001")
    assert list_used_databases(server) == ["db3"]
    assert broker.celery_app.connection_for_read().virtual_host == "3"


@pytest.mark.parametrize(
    ("url", "reason"),
    [
        ("127.0.0.1:{port}", "must have the form"),
        ("redis://:secret@127.0.0.1:{port}/three", "must have the form"),
        ("redis://:secret/1@127.0.0.1:{port}/0", "Percent-encode"),
        ("redis://:1#secret@127.0.0.1:{port}/0", "Percent-encode"),
        ("unix://relative/secret", "must have the form"),
        ("redis://:secret@127.0.0.1:{port}/1?db=2", "database 1 in its path and 2"),
        ("unix://{directory}/a b?virtual_host=3", "unknown or repeated"),
        ("redis://:secret@127.0.0.1:{port}?ssl_ca_certs={directory}/ca.pem", "does not use TLS"),
        ("rediss://:secret@127.0.0.1:{tls_port}?ssl_cert_reqs=none", "always verified"),
        ("rediss://:secret@127.0.0.1:{tls_port}?ssl_check_hostname=false", "always verified"),
        ("rediss://:secret@127.0.0.1:{tls_port}?ssl_ca_certs={directory}/missing.pem", "missing.pem.*No such file"),
        ("rediss://:secret@127.0.0.1:{tls_port}?ssl_ca_certs={directory}/ca.key", "ca.key, and loading failed"),
        ("rediss://:secret@127.0.0.1:{tls_port}?ssl_keyfile={directory}/client.key", "without ssl_certfile"),
    ],
)
def test_invalid_url_is_rejected_without_revealing_the_password(server, url, reason):
    with pytest.raises(InputError, match=f"^NIRVIS_REDIS_URL .*{reason}") as error:
        Broker(server.format_url(url))
    assert "secret" not in str(error.value)


def test_service_renders_over_tls_despite_celery_environment_variables(server, tmp_path):
    url = server.format_url("rediss://:{password}@127.0.0.1:{tls_port}/3?ssl_ca_certs={directory}/ca.pem")
    with LiveService(tmp_path, redis_url=url) as service:
        other_url = server.format_url("redis://:{password}@127.0.0.1:{port}/5")
        service.environment |= dict.fromkeys(["CELERY_BROKER_URL", "CELERY_RESULT_BACKEND"], other_url)
        service.start_api()
        service.start_worker()
        dataset_id = service.create_dataset({"identities": 1, "pairs": 1, "size": 32, "quality": "draft"})
        assert service.wait_for_terminal_state(dataset_id)["state"] == "done"
    assert list_used_databases(server) == ["db3"]
