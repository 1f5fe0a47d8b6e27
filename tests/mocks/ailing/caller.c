/* Makes a plugin need stand_in.c. */
int stand_in(void);
int call_stand_in(void) { return stand_in(); }
