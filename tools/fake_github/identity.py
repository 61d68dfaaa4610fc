"""Tokens of every kind: people's, workflows', an App's, and those of Actions' OIDC."""

import hashlib
import hmac
import secrets
import time
from datetime import UTC, datetime
from functools import cache

import jwt
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa

from tools.fake_github.messages import Actor, Answer, Json, Refusal

ACTIONS_APP_ID = 15368
_APP_PERMISSIONS = {"checks": "write", "pull_requests": "write"}
_KEY_ID = "fake-key"


@cache
def key(name: str) -> rsa.RSAPrivateKey:
    return rsa.generate_private_key(public_exponent=65537, key_size=2048)


class Identity:
    app_id, installation_id = 4242, 77

    def __init__(self, host: str) -> None:
        self.issuer = f"{host}/_services/token"
        self.actors: dict[str, Actor] = {}
        self.installed = True
        self._jobs: dict[str, Json] = {}

    @property
    def app_key(self) -> str:
        form = serialization.PrivateFormat.TraditionalOpenSSL
        pem = key("app").private_bytes(
            serialization.Encoding.PEM, form, serialization.NoEncryption()
        )
        return pem.decode()

    def _issue(self, actor: Actor) -> str:
        self.actors[token := f"ghs_{secrets.token_hex(18)}"] = actor
        return token

    def workflow_token(self, **permissions: str) -> str:
        return self._issue(Actor("github-actions[bot]", ACTIONS_APP_ID, permissions))

    def actor(self, token: str) -> Actor:
        if token not in self.actors or self.actors[token].expires_at < time.time():
            raise Refusal(401, "Bad credentials")
        return self.actors[token]

    def _require_app(self, token: str) -> None:
        try:
            required = {"require": ["iss", "iat", "exp"]}
            claims = jwt.decode(token, key("app").public_key(), ["RS256"], options=required)  # type: ignore[arg-type]
        except jwt.PyJWTError as error:
            raise Refusal(401, "A JSON web token could not be decoded") from error
        if str(claims["iss"]) != str(self.app_id) or claims["exp"] > time.time() + 600:
            raise Refusal(401, "The token's issuer is unknown, or its expiry too far ahead")
        if not self.installed:
            raise Refusal(404, "Not Found")

    def installation(self, token: str) -> Answer:
        self._require_app(token)
        return Answer(200, {"id": self.installation_id})

    def installation_token(self, token: str) -> Answer:
        self._require_app(token)
        ends = time.time() + 3600
        issued = self._issue(Actor("phasewatch[bot]", self.app_id, _APP_PERMISSIONS, ends))
        expiry = datetime.fromtimestamp(ends, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
        return Answer(201, {"token": issued, "expires_at": expiry})

    def oidc_environment(self, claims: Json) -> dict[str, str]:
        """What a job with `id-token: write` is given."""
        self._jobs[secret := secrets.token_hex(18)] = claims
        return {
            "ACTIONS_ID_TOKEN_REQUEST_URL": f"{self.issuer}/request?api-version=2.0",
            "ACTIONS_ID_TOKEN_REQUEST_TOKEN": secret,
        }

    def oidc_token(self, claims: Json, signer: str = "oidc") -> str:
        now = int(time.time())
        usual = {"iss": self.issuer, "nbf": now - 5, "exp": now + 300, "jti": secrets.token_hex(8)}
        return jwt.encode(usual | claims, key(signer), "RS256", {"kid": _KEY_ID})

    def oidc(self, path: str, query: dict[str, str], token: str) -> Answer:
        if path == "/.well-known/openid-configuration":
            return Answer(
                200, {"issuer": self.issuer, "jwks_uri": f"{self.issuer}/.well-known/jwks"}
            )
        if path == "/.well-known/jwks":
            public = jwt.algorithms.RSAAlgorithm.to_jwk(key("oidc").public_key(), as_dict=True)
            return Answer(200, {"keys": [public | {"kid": _KEY_ID, "alg": "RS256", "use": "sig"}]})
        if path != "/request" or token not in self._jobs or "api-version" not in query:
            raise Refusal(401, "Bad credentials")
        audience = {"aud": query.get("audience", "https://github.invalid")}
        return Answer(200, {"value": self.oidc_token(self._jobs[token] | audience)})


def signed(secret: str, event: str, body: bytes) -> dict[str, str]:
    """The headers of a webhook's delivery."""
    signature = hmac.new(secret.encode(), body, hashlib.sha256).hexdigest()
    return {"X-GitHub-Event": event, "X-Hub-Signature-256": f"sha256={signature}"}
