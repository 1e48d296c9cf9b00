hone_test(search_test hone_search)
