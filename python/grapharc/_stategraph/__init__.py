"""The second front end: a plain LangGraph `StateGraph`, under LangGraph's rules, on the same engines."""
