hone_test(rules_test hone_language hone_lower hone_rules)
