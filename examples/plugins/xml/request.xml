<?xml version="1.0" encoding="UTF-8"?>
<payment>
  <payee>Tea &amp; Co</payee>
  <amount currency="EUR">19.90</amount>
  <invoice>A-7</invoice>
</payment>
