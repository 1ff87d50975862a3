"""How stored records are shown to users."""
