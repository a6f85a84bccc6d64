"""Calling the app in the test's own process."""

OPERATOR_TOKEN = "operator-secret"
CLUSTER_TOKEN = "cluster-secret"


def client_with(app, token):
    client = app.test_client()
    if token is not None:
        client.environ_base["HTTP_AUTHORIZATION"] = f"Bearer {token}"
    return client
