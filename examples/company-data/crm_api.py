"""A customer API with made-up records. It has one token, and gives everything to whoever holds it."""

import json
import os
from http.server import BaseHTTPRequestHandler, HTTPServer

CUSTOMERS = {
    "/customers/1": {
        "name": "Example Bakery",
        "plan": "business",
        "email": "orders@bakery.example",
        "address": {"street": "Musterweg 12", "city": "Berlin"},
        "card": "4111111111111111",
        "notes": [
            "Asked about invoice 2027000000000017.",
            "Wants copies at owner@bakery.example, and will pay with 5555 5555 5555 4444 from May.",
        ],
    },
}


class CustomerApi(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        if self.headers.get("Authorization") != f"Bearer {os.environ['CRM_TOKEN']}":
            self.answer(401, {"error": "The token is wrong."})
        elif self.path in CUSTOMERS:
            self.answer(200, CUSTOMERS[self.path])
        else:
            self.answer(404, {"error": "No such customer. Ask crm-admin@company.example."})

    def answer(self, status: int, body: object) -> None:
        encoded = json.dumps(body).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(encoded)))
        self.end_headers()
        self.wfile.write(encoded)


if __name__ == "__main__":
    server = HTTPServer(("127.0.0.1", 8430), CustomerApi)
    print("listening on 127.0.0.1:8430", flush=True)
    server.serve_forever()
