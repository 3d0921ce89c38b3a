"""The official client's ConfigMap elector and a watch. It follows the contract in ../../roll.ts."""

import json
import os
import platform
import signal
import ssl
import sys
import threading
import time
from pathlib import Path

import kubernetes
import urllib3
from kubernetes.client.rest import ApiException
from kubernetes.leaderelection import electionconfig, leaderelection
from kubernetes.leaderelection.resourcelock.configmaplock import ConfigMapLock


def tell(key, value):
    os.write(1, f"TELL {key} {json.dumps(value)}\n".encode())


def fill_cache():
    everywhere = core.list_replication_controller_for_all_namespaces
    try:
        for event in kubernetes.watch.Watch().stream(everywhere, resource_version="0"):
            work = event["object"]
            if event["type"] == "ADDED":
                tell("cached", work.metadata.namespace)
            cache[work.metadata.namespace] = work
    except Exception as error:
        print(error, file=sys.stderr)
    os._exit(1)


def serve(namespace, generation):
    try:
        status = {"status": {"observedGeneration": generation}}
        core.patch_namespaced_replication_controller_status("work", namespace, status)
        return 200
    except ApiException as error:
        print(error, file=sys.stderr)
        return error.status


def lead():
    tell("foreign", serve(os.environ["FOREIGN"], 0))
    while True:
        for namespace, work in list(cache.items()):
            if work.status.observed_generation != work.metadata.generation:
                serve(namespace, work.metadata.generation)
        time.sleep(0.2)


# As pid 1, Python would ignore SIGTERM.
signal.signal(signal.SIGTERM, lambda *_: os._exit(0))
tell("version", f"kubernetes {kubernetes.__version__}, urllib3 {urllib3.__version__}, Python {platform.python_version()}")
tell("strict", ssl.VERIFY_X509_STRICT in urllib3.util.create_urllib3_context().verify_flags)

kubernetes.config.load_incluster_config()
core = kubernetes.client.CoreV1Api()
cache = {}
threading.Thread(target=fill_cache, daemon=True).start()

home = Path("/var/run/secrets/kubernetes.io/serviceaccount/namespace").read_text()
election = electionconfig.Config(
    ConfigMapLock(os.environ["LOCK"], home, os.environ["POD"]),
    lease_duration=int(os.environ["LEASE_SECONDS"]),
    renew_deadline=30,
    retry_period=2,
    onstarted_leading=lead,
    onstopped_leading=lambda: os._exit(1),
)
leaderelection.LeaderElection(election).run()
