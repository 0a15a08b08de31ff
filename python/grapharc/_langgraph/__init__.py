"""Every private name of LangGraph that we use. `version` says which releases they were tested on."""
