"""OpenAI as a vendor: its host, headers and variables."""

from skills_di.models.served.vendor import Vendor

OPENAI = Vendor(
    name="openai",
    hosted_url="https://api.openai.com/v1",
    client="openai.AsyncOpenAI",
    key_header="Authorization",
    key_prefix="Bearer ",
    account={"Openai-Organization": "OPENAI_ORG_ID", "Openai-Project": "OPENAI_PROJECT_ID"},
)
