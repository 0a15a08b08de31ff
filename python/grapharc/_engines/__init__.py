"""The engines. One only decides what runs next and merges writes; the contract does the rest."""
