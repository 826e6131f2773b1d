"""The page that shows what each answer rests on."""
