"""Stands in for a REST API that you already have. The agent knows it only by its OpenAPI document."""

from typing import Annotated

from fastapi import FastAPI, Header, HTTPException

from examples.support_desk.people import CRM_KEYS

crm = FastAPI(title="CRM")
CUSTOMERS = {
    "north": [{"name": "Harbour Cafe", "city": "Bergen"}, {"name": "Fjord Hotel", "city": "Tromsø"}],
    "south": [{"name": "Olive Market", "city": "Seville"}],
}


@crm.get("/orgs/{org_id}/customers", operation_id="list_customers", summary="List the customers.")
def list_customers(org_id: str, authorization: Annotated[str, Header()] = "") -> list[dict[str, str]]:
    if org_id not in CRM_KEYS or authorization != f"Bearer {CRM_KEYS[org_id]}":
        raise HTTPException(403, "This key is not that organisation's.")
    return CUSTOMERS[org_id]
